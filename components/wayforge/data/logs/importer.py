"""Recordings to a validated dataset."""

import hashlib
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import CONTROL_PERIOD
from wayforge.data import schema
from wayforge.data.logs.choice import robot_in
from wayforge.data.logs.delay import camera_delays, pooled
from wayforge.data.logs.files import logs_in, recordings_at
from wayforge.data.logs.hindsight import LEAST, labels, legs
from wayforge.data.logs.log import Log, Pose, Shot
from wayforge.data.logs.stretches import Stretches
from wayforge.data.writer import finalise, write_shard
from wayforge.robots.lens import Rectifier
from wayforge.robots.profile import Profile
from wayforge.rollout.demonstration import Demonstration
from wayforge.tasks.splits import SPLITS, Split

_SHARD, _HELD_OUT = 80, 10  # episodes in a file; one recording in this many validates, and one tests


@dataclass
class Imported:
    """What became of one recording."""

    name: str
    delays: dict[str, float | None] = field(default_factory=dict)
    """Seconds by which each camera's stamps were found to be late, and were moved."""
    fingerprint: str = ""
    split: str = "train"
    episodes: int = 0
    kept: float = 0
    dropped: dict[str, float] = field(default_factory=dict)
    """Seconds, by reason."""
    jumps: int = 0


class _Source(NamedTuple):
    log: Log
    robot: Profile
    rig: Rig
    told: Imported
    shards: list[Path]

    def rectifiers(self) -> list[Rectifier]:
        return [camera.rectifier(self.rig) for camera in self.robot.cameras_for(self.rig)]

    def events(self) -> Iterator[Pose | Shot]:
        return self.log.events([str(own.topic) for own in self.robot.cameras_for(self.rig)], str(self.robot.odometry))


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
        self._speeds, self._sources = np.zeros(3), list[_Source]()
        for path in (own for given in paths for own in recordings_at(given)):
            with _blamed(path):
                for log in logs_in(path):
                    self.progress(f"reading {log.name}")
                    self._sources.append(self._survey(log))
        for camera in self._sources[0].rig.names if self._sources else ():
            for source, delay in zip(
                self._sources, pooled([own.told.delays[camera] for own in self._sources]), strict=True
            ):
                source.told.delays[camera] = delay
        with tempfile.TemporaryDirectory(prefix=".importing-", dir=out.parent) as scratch:
            for number, source in enumerate(self._sources):
                self.progress(f"labelling {source.log.name}")
                with _blamed(source.log.name):
                    self._label(source, number, Path(scratch))
            self._write(Path(scratch, "dataset"))
            finish(Path(scratch, "dataset"))
            Path(scratch, "dataset").replace(out)
        return [source.told for source in self._sources]

    def _survey(self, log: Log) -> _Source:
        first = self._sources[0].robot if self._sources else None
        robot = robot_in(log, self.robot, self.cameras, self.odometry, first)
        source = _Source(log, robot, self.rig or (first or robot).rig, Imported(log.name), [])
        source.told.fingerprint = _fingerprint(source.events())
        if twins := [own.log.name for own in self._sources if own.told.fingerprint == source.told.fingerprint]:
            raise InputError(f"it is the same recording as {twins[0]}. Give each only once.")
        delays = camera_delays(source.events(), source.rectifiers(), source.rig)
        source.told.delays = dict(zip(source.rig.names, delays, strict=True))
        return source

    def _label(self, source: _Source, number: int, scratch: Path) -> None:
        rig, told, rng = source.rig, source.told, np.random.default_rng(0)
        stretches = Stretches(source.rectifiers(), [delay or 0 for delay in told.delays.values()], rig.front)

        def episodes() -> Iterator[tuple[int, Demonstration]]:
            for track, times, images in stretches.of(source.events()):
                for rows, length in legs(track.at(times)[:, :2], rng):
                    if length < LEAST:
                        stretches.dropped["in moves of under a metre"] += len(times[rows])
                        continue
                    columns = labels(track, times[rows], rig, source.robot.body.radius)
                    self._speeds = np.maximum(self._speeds, _usual_speeds(columns["action"]))
                    told.episodes, told.kept = told.episodes + 1, told.kept + len(times[rows]) / schema.FPS
                    yield number, Demonstration(images[rows], columns, told.fingerprint)

        stream, shards = episodes(), source.shards
        while told.episodes == _SHARD * len(shards):
            shards.append(scratch / f"{number}-{len(shards)}.parquet")
            write_shard(shards[-1], rig, islice(stream, _SHARD), "point", recorded=True)
        told.dropped = {reason: frames / schema.FPS for reason, frames in (+stretches.dropped).most_common()}
        told.jumps = stretches.jumps

    def _write(self, folder: Path) -> None:
        told = [source.told for source in self._sources]
        if not (useful := [own for own in told if own.episodes]):
            dropped = sum((Counter(own.dropped) for own in told), Counter[str]())
            raise InputError(f"no recording has a metre of motion with pictures. Dropped: {in_words(dropped)}.")
        log, robot, rig, *_ = self._sources[0]
        held = max(len(useful) // _HELD_OUT, 1)
        splits = (
            ["test"] * held * (len(useful) > 1) + ["validation"] * held * (len(useful) > 2) + ["train"] * len(useful)
        )
        for own, split in zip(reversed(useful), splits, strict=False):
            own.split = self.split or split
        speed, side, turn_rate = self._speeds.round(2).tolist()
        if not (self.robot or log.profile):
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
            for own in self._sources
            if own.told.split == split
            for shard in own.shards
        ]
        finalise(files, folder, schema.Description(rig, robot.body, [own.name for own in told], [], [], recorded=True))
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


@contextmanager
def _blamed(path: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot import {path}: {error}") from error
