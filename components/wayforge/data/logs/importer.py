"""Recordings to a validated dataset."""

import hashlib
import re
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import CONTROL_PERIOD
from wayforge.data import schema
from wayforge.data.logs.bag import Bag
from wayforge.data.logs.choice import robot_in
from wayforge.data.logs.delay import camera_delays
from wayforge.data.logs.hindsight import LEAST, labels, legs
from wayforge.data.logs.lerobot import episodes_in
from wayforge.data.logs.log import Log, Pose, Shot
from wayforge.data.logs.stretches import Stretches
from wayforge.data.writer import finalise, write_shard
from wayforge.robots.profile import Profile
from wayforge.rollout.demonstration import Demonstration
from wayforge.tasks.splits import SPLITS, Split

_SHARD, _HELD_OUT = 80, 10  # episodes in a file; one recording in this many validates, and one tests
_FILES = r".*\.(bag|active|mcap|db3)(\.zstd)?"


@dataclass
class Imported:
    """What became of one recording."""

    name: str
    delays: dict[str, float | None]
    """Seconds by which each camera's stamps were found to be late, and were moved."""
    fingerprint: str
    split: str = "train"
    episodes: int = 0
    kept: float = 0
    dropped: dict[str, float] = field(default_factory=dict)
    """Seconds, by reason."""
    jumps: int = 0


@dataclass
class Importer:
    robot: Profile | None = None
    cameras: Sequence[str] = ()
    odometry: str | None = None
    split: Split | None = None
    """For all. By default the last tenth of the recordings test, and the tenth before them validate."""
    rig: Rig | None = None
    """The views to draw, if not the robot's own."""
    progress: Callable[[str], object] = lambda name: None

    def run(self, paths: Sequence[Path], out: Path, finish: Callable[[Path], object]) -> list[Imported]:
        """`finish` sees the whole dataset before it is put in place, and may refuse it."""
        if out.exists() and (out.is_file() or any(out.iterdir())):
            raise InputError(f"{out} exists, and an import replaces nothing. Remove it, or choose another --out.")
        out.parent.mkdir(parents=True, exist_ok=True)
        self._first: Profile | None = None
        self._speeds, self._shards, self._done = np.zeros(3), list[list[Path]](), list[Imported]()
        with tempfile.TemporaryDirectory(prefix=".importing-", dir=out.parent) as scratch:
            for path in (own for given in paths for own in _recordings(given)):
                with _blamed(path):
                    for log in _open(path):
                        self.progress(log.name)
                        self._add(log, Path(scratch))
            self._write(Path(scratch, "dataset"))
            finish(Path(scratch, "dataset"))
            Path(scratch, "dataset").replace(out)
        return self._done

    def _add(self, log: Log, scratch: Path) -> None:
        robot = robot_in(log, self.robot, self.cameras, self.odometry, self._first)
        self._first, self._guessed = self._first or robot, not (self.robot or log.profile)
        rig = self.rig = self.rig or robot.rig
        cameras = robot.cameras_for(rig)
        rectifiers = [camera.rectifier(rig) for camera in cameras]

        def events() -> Iterator[Pose | Shot]:
            return log.events([str(camera.topic) for camera in cameras], str(robot.odometry))

        fingerprint = _fingerprint(events())
        if twins := [own.name for own in self._done if own.fingerprint == fingerprint and own.episodes]:
            raise InputError(f"it is the same recording as {twins[0]}. Give each only once.")
        delays = camera_delays(events(), rectifiers, rig)
        done = Imported(log.name, dict(zip(rig.names, delays, strict=True)), fingerprint)
        stretches, rng = Stretches(rectifiers, [delay or 0 for delay in delays], rig.front), np.random.default_rng(0)

        def episodes() -> Iterator[tuple[int, Demonstration]]:
            for track, times, images in stretches.of(events()):
                for rows, length in legs(track.at(times)[:, :2], rng):
                    if length < LEAST:
                        stretches.dropped["in moves of under a metre"] += len(times[rows])
                        continue
                    columns = labels(track, times[rows], rig, robot.body.radius)
                    self._speeds = np.maximum(self._speeds, _usual_speeds(columns["action"]))
                    done.episodes, done.kept = done.episodes + 1, done.kept + len(times[rows]) / schema.FPS
                    yield len(self._done), Demonstration(images[rows], columns, fingerprint)

        stream, shards = episodes(), list[Path]()
        while done.episodes == _SHARD * len(shards):
            shards.append(scratch / f"{len(self._done)}-{len(shards)}.parquet")
            write_shard(shards[-1], rig, islice(stream, _SHARD), "point", recorded=True)
        done.dropped = {reason: frames / schema.FPS for reason, frames in (+stretches.dropped).most_common()}
        done.jumps = stretches.jumps
        self._done.append(done)
        self._shards.append(shards)

    def _write(self, folder: Path) -> None:
        if not (useful := [own for own in self._done if own.episodes]):
            dropped = sum((Counter(own.dropped) for own in self._done), Counter[str]())
            raise InputError(
                f"no recording has a metre of motion with pictures. Dropped: {in_words(dropped)}."
            )
        assert self._first and self.rig
        held, robot = max(len(useful) // _HELD_OUT, 1), self._first
        splits = (
            ["test"] * held * (len(useful) > 1) + ["validation"] * held * (len(useful) > 2) + ["train"] * len(useful)
        )
        for own, split in zip(reversed(useful), splits, strict=False):
            own.split = self.split or split
        speed, side, turn_rate = self._speeds.round(2).tolist()
        if self._guessed:
            limits = {
                "max_speed": speed,
                "max_turn_rate": max(turn_rate, 0.5),
                "max_side_speed": side * (side > speed / 4),
            }
            robot = robot.model_copy(update={"body": replace(robot.body, **limits)})
        elif speed > 1.25 * robot.body.max_speed:
            warnings.warn(
                f"the robot drove at {speed} m/s, and its profile allows {robot.body.max_speed}.", stacklevel=1
            )
        files = [
            (split, shard)
            for split in SPLITS
            for own, shards in zip(self._done, self._shards, strict=True)
            for shard in shards
            if own.split == split
        ]
        names = [own.name for own in self._done]
        finalise(files, folder, schema.Description(self.rig, robot.body, names, [], [], recorded=True))
        (folder / "robot.yaml").write_text(robot.text(), "utf-8")


def in_words(dropped: dict) -> str:
    return ", ".join(f"{seconds:.1f} s {reason}" for reason, seconds in dropped.items()) or "nothing"


def _usual_speeds(action: np.ndarray) -> np.ndarray:
    """The speed, the side speed and the turn rate that a leg's first waypoints seldom pass."""
    x, y, sin, cos, _ = action[:, 0].T
    turn = np.arctan2(sin, cos)
    return np.percentile(np.abs([np.hypot(x, y), y - x * np.tan(turn / 2), turn]), 90, axis=1) / CONTROL_PERIOD


def _fingerprint(events: Iterator[Pose | Shot]) -> str:
    """The same for one recording in any container: its first poses, and a picture."""
    poses, picture = list[tuple](), b""
    for event in events:
        if isinstance(event, Pose):
            poses += [(event.time, *event.placement)] * (len(poses) < 500)
        elif not picture:
            with suppress(ValueError):
                picture = event.picture().tobytes()
        if picture and len(poses) == 500:
            break
    return hashlib.sha256(np.array(poses).tobytes() + picture).hexdigest()[:16]


def _in_order(folder: Path) -> list[Path]:
    return sorted(folder.iterdir(), key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name))


def _recordings(path: Path) -> list[Path]:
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


def _open(path: Path) -> Iterator[Log]:
    if (path / "meta/info.json").exists():
        yield from episodes_in(path)
    else:
        files = [path] if path.is_file() else [own for own in _in_order(path) if re.fullmatch(_FILES, own.name)]
        yield Bag(str(path), [own for own in files if own.with_suffix("") not in files])


@contextmanager
def _blamed(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot import {path}: {error}") from error
