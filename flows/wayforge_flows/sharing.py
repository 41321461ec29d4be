"""Switches a checkout's DVC stages to cached outputs on the team's S3."""

import os
from pathlib import Path

from wayforge.contracts.errors import InputError
from wayforge.tasks.splits import SPLITS
from wayforge.world.procedural.kinds import region_of
from wayforge_flows.config import load_config

_REMOTE = "team"


def share(url: str, endpoint: str | None) -> None:
    if not url.startswith("s3://"):
        raise InputError(f"{url} is not on S3. Write it as s3://BUCKET/FOLDER.")
    if not (Path("dvc.yaml").is_file() and Path(".dvc").is_dir()):
        raise InputError("there is no dvc.yaml here. Run this at the top of a checkout.")
    from dvc.config import Config
    from dvc.utils.serialize import modify_yaml

    own = _users_files()
    with Config(".dvc").edit() as config:
        before = config["core"].get("remote")
        config["remote"][_REMOTE] = {"url": url} | ({"endpointurl": endpoint} if endpoint else {})
        config["core"]["remote"] = _REMOTE
    if before != _REMOTE:
        with modify_yaml("data.dvc") as tracked:
            tracked["outs"][0]["remote"] = before  # the reference checkpoints stay where they are
    with modify_yaml("dvc.yaml") as pipeline:
        for stage in pipeline["stages"].values():
            stage.pop("always_changed", None)
            stage["deps"] += [path for path in own if path not in stage["deps"]]
            for output in stage["outs"]:
                next(iter(output.values()))["cache"] = True


def _users_files() -> list[str]:
    """Those that params.yaml names. DVC must now see them itself, since it no longer asks each stage."""
    config = load_config(file="params.yaml")[0]
    scenes = (region_of(source)[0] for split in SPLITS for source in getattr(config.scenes, split).imported)
    named = [*scenes, *config.sft.datasets, *config.evaluate.logs, config.robot, config.sft.init, config.sft.questions]
    named += [config.humanoid.tracker, config.humanoid.mjcf, *(getattr(config.scenes, own).furniture for own in SPLITS)]
    return list(dict.fromkeys(os.path.relpath(path) for path in named if path and Path(path).exists()))
