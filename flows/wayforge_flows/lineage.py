"""From a version, or a server, back to all that made it."""

import json
import re
import shlex
from contextlib import closing
from pathlib import Path
from typing import Any

from wayforge.contracts.errors import InputError
from wayforge_flows.registry import Registry, explained


def lineage(model: str, workspace: Path, out: Path | None) -> dict:
    """`out` gets the run's config and its reports."""
    with explained():
        registry = Registry(workspace)
        version = registry.version(model) if model.startswith("models:/") else _released(registry, model)
        run, uri = registry.client.get_run(version.run_id), f"models:/{version.name}/{version.version}"
        if not (stored := {own.path for own in registry.client.list_artifacts(version.run_id)}) >= {"config.yaml"}:
            raise InputError(f"{uri} was not registered by Wayforge, so it has no lineage.")
        if out:
            out.mkdir(parents=True, exist_ok=True)
            if any(out.iterdir()):
                raise InputError(f"{out} is not empty. Choose another --out.")
            registry.client.download_artifacts(version.run_id, "", str(out))
        inputs = registry.client.download_artifacts(version.run_id, "inputs.json") if "inputs.json" in stored else None
    commit, folder = version.tags.get("commit", "none"), f"rebuild-{version.name}-{version.version}"
    source = f"git checkout {shlex.quote(commit.removesuffix('-dirty'))}"
    if commit == "none":
        source = "pip install " + shlex.quote(f"wayforge=={version.tags.get('wayforge')}")
    rebuild = [
        shlex.join(["wayforge", "lineage", uri, "--workspace", str(workspace), "--out", folder]),
        source,
        shlex.join(["wayforge", "run", "--config", f"{folder}/config.yaml", "--workspace", f"{folder}/run"]),
    ]
    return {
        "model": uri,
        "run": version.run_id,
        **{key: version.tags.get(key) for key in ("trained_by", "release", "checkpoint", "commit", "dataset")},
        "other_inputs": json.loads(Path(inputs).read_bytes()) if inputs else {},
        "config": f"{run.info.artifact_uri}/config.yaml",
        "validation_report": f"{run.info.artifact_uri}/data_docs/index.html",
        "rebuild": " && ".join(rebuild),
    }


def _released(registry: Registry, served: str) -> Any:
    """`served` is a Triton URL, or the `RELEASE` of one of its answers."""
    if not re.fullmatch(r"[0-9a-f]{12}", served):
        if "://" not in served:
            raise InputError(f"{served} is not a models:/ URI, a Triton URL or a release.")
        import numpy as np

        from wayforge.contracts.policy import EpisodeState
        from wayforge.models.acceleration import made_up
        from wayforge_serving.client import open_served

        with closing(open_served(served)) as policy:
            policy.act([made_up(policy, 0, np.random.default_rng(0))], [EpisodeState(0)])
            served = policy.release
    if not (found := registry.client.search_model_versions(f"tags.release = '{served}'")):
        raise InputError(f"release {served} is not in this registry. Set MLFLOW_TRACKING_URI, or give its --workspace.")
    return found[0]
