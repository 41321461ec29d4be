"""Finds the recordings that paths stand for, and opens them."""

import re
from collections.abc import Iterator
from pathlib import Path

from wayforge.contracts.errors import InputError
from wayforge.data.logs.bag import Bag
from wayforge.data.logs.lerobot import episodes_in
from wayforge.data.logs.log import Log

_FILES = r".*\.(bag|active|mcap|db3)(\.zstd)?"


def _in_order(folder: Path) -> list[Path]:
    return sorted(folder.iterdir(), key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name))


def recordings_at(path: Path) -> list[Path]:
    """A folder of recordings stands for all of them."""
    if not path.exists():
        raise InputError(f"there is no recording at {path}. Check the path.")
    if path.is_file() or (path / "metadata.yaml").exists() or (path / "meta/info.json").exists():
        return [path]
    inside = [own for own in _in_order(path) if not own.name.startswith(".")]
    markers = "metadata.yaml", "meta/info.json"
    if not (
        found := [
            own for own in inside if re.fullmatch(_FILES, own.name) or any((own / name).exists() for name in markers)
        ]
    ):
        raise InputError(f"{path} holds no recordings. Give ROS 1 bags, MCAP files, rosbag2 or LeRobot folders.")
    return found


def logs_in(path: Path) -> Iterator[Log]:
    if (path / "meta/info.json").exists():
        yield from episodes_in(path)
    else:
        files = [path] if path.is_file() else [own for own in _in_order(path) if re.fullmatch(_FILES, own.name)]
        yield Bag(str(path), [own for own in files if own.with_suffix("") not in files])
