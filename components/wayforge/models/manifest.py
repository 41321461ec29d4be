"""A checkpoint's `wayforge.json`: what it is, and the digest of each file that makes it whole. Needs no torch."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body

FORMAT_VERSION = 1
MANIFEST = "wayforge.json"
TINY = "tiny"  # the backbone that is built from nothing
TASKS = {"slow-fast": "point", "whole-body": "traverse"}  # that each `model` is for


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digests(folder: Path) -> dict[str, str]:
    return {path.relative_to(folder).as_posix(): digest(path) for path in sorted(folder.rglob("*")) if path.is_file()}


def damaged(folder: Path, expected: dict[str, str]) -> Path | None:
    """The first file that is no longer as `digests` found it."""
    paths = ((folder / name, known) for name, known in expected.items())
    return next((path for path, known in paths if not path.is_file() or digest(path) != known), None)


def write_manifest(folder: Path, description: dict) -> None:
    (folder / MANIFEST).write_text(
        json.dumps({"format_version": FORMAT_VERSION, **description, "files": digests(folder)}, indent=1)
    )


def read_manifest(folder: Path) -> dict:
    """The description of a checkpoint, once all its files are found intact. Its rig and body have every field."""
    fix = "Copy it again, run `dvc pull`, or retrain."
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder} is not a checkpoint: it has no {MANIFEST}. A run's summary.json names its `policy`."
        )
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has checkpoint format {manifest['format_version']}. Upgrade Wayforge to read it."
            )
        files = dict(manifest["files"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"the checkpoint is damaged: {folder / MANIFEST} cannot be read ({error}). {fix}") from error
    if broken := damaged(folder, files):
        raise InputError(f"the checkpoint is damaged: {broken} is missing, cut short or changed. {fix}")
    return manifest | {"rig": asdict(Rig.from_dict(manifest["rig"])), "body": asdict(Body(**manifest["body"]))}
