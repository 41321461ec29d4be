"""A Triton model repository, and the releases in it. A running server follows `current`."""

import json
import shutil
import tempfile
from pathlib import Path

from filelock import FileLock

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.models.manifest import MANIFEST, digest, read_manifest
from wayforge_serving import wire
from wayforge_serving.fleet import IDLE

_BATCH, _ROBOTS = 32, 1024  # the most that a model takes at once, and remembers
_FIXED = {"model": "kind of model", "rig": "cameras", "body": "robot"}  # connected robots count on these


def _releases(repository: Path) -> Path:
    found = next(repository.glob("*/1/releases"), None)
    if not found:
        raise InputError(f"{repository} is not a Wayforge model repository. `wayforge export` writes triton/models.")
    return found


def current_release(repository: Path) -> Path:
    """A folder with a `checkpoint` and its `graphs`, named for the checkpoint's digest."""
    return _releases(repository) / (_releases(repository) / "current").read_text()


def write_repository(checkpoint: Path, folder: Path, idle: float = IDLE) -> None:
    manifest = read_manifest(checkpoint)
    description = {key: manifest[key] for key in (*_FIXED, "trackers") if key in manifest} | {"idle": idle}
    description["speaks"] = manifest["config"].get("speaks", False)
    for system in wire.SYSTEMS[manifest["model"]]:
        _write_model(folder / system, description)
    (folder / wire.SYSTEMS[manifest["model"]][0] / "1/releases").mkdir()
    deploy(checkpoint, folder)


def deploy(checkpoint: Path, repository: Path) -> str:
    """Make a checkpoint the current release, and return its name. The one before is kept, and older ones go."""
    releases, manifest = _releases(repository), read_manifest(checkpoint)
    release = releases / digest(checkpoint / MANIFEST)[: wire.RELEASE_LENGTH]
    with FileLock(releases / "lock"):
        before = current_release(repository) if (releases / "current").exists() else release
        if before != release:
            served = read_manifest(before / "checkpoint")
            changed = [meaning for key, meaning in _FIXED.items() if manifest[key] != served[key]]
            changed += ["tasks"] * (manifest["config"].get("speaks", False) != served["config"].get("speaks", False))
            if changed:
                raise InputError(
                    f"{checkpoint} differs from what is being served in its {' and '.join(changed)}, so connected "
                    "robots could not use it. Serve it on another port."
                )
        if not release.exists():
            _prepare(checkpoint, release)
        (releases / "next").write_text(release.name)
        (releases / "next").replace(releases / "current")
        for old in {folder for folder in releases.iterdir() if folder.is_dir()} - {before, release}:
            shutil.rmtree(old)
    return release.name


def _prepare(checkpoint: Path, release: Path) -> None:
    from wayforge.models.acceleration import export_graphs
    from wayforge.models.checkpoint import load_policy

    with tempfile.TemporaryDirectory(dir=release.parent) as scratch:
        shutil.copytree(checkpoint, Path(scratch, "new/checkpoint"))
        export_graphs(load_policy(checkpoint), Path(scratch, "new/graphs"))
        Path(scratch, "new").rename(release)


def _write_model(folder: Path, description: dict) -> None:
    lines = [
        f'name: "{folder.name}"',
        'backend: "python"',
        f"max_batch_size: {_BATCH}",
        "instance_group { kind: KIND_CPU }",  # the model picks its own device
        f"sequence_batching {{ max_sequence_idle_microseconds: {round(1e6 * description['idle'])} "
        f"oldest {{ max_candidate_sequences: {_ROBOTS} }} }}",
    ]
    for role, ports in zip(
        ("input", "output"),
        wire.ports(folder.name, Rig.from_dict(description["rig"]), description["speaks"]),
        strict=True,
    ):
        for name, (kind, dims) in ports.items():
            optional = " optional: true" * (role == "input" and name in wire.OPTIONAL)
            lines.append(f'{role} {{ name: "{name}" data_type: TYPE_{kind} dims: {dims}{optional} }}')
    lines.append(f'parameters {{ key: "wayforge" value {{ string_value: {json.dumps(json.dumps(description))} }} }}')
    (folder / "1").mkdir(parents=True)
    (folder / "config.pbtxt").write_text("\n".join(lines) + "\n")
    shutil.copy(Path(__file__).with_name("triton_model.py"), folder / "1/model.py")
