"""A stream of poses and pictures as stretches of unbroken motion, a few minutes at a time."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import wrap
from wayforge.contracts.motion import euler, planar
from wayforge.data.logs.log import Pose, Shot
from wayforge.data.schema import FPS
from wayforge.planning.route import interpolate
from wayforge.robots.lens import Rectifier

_WINDOW, _PATIENCE = 300.0, 6.0  # s that are held at once, and that their last pictures may take to come
_GAP, _TOGETHER = 0.6, 0.11  # s without odometry that break a stretch; s between the views of one frame
_STILL = 0.03, 0.05  # m and rad between two frames


class Track(NamedTuple):
    times: np.ndarray
    poses: np.ndarray
    """[N, 3], with the yaw unwrapped."""

    def at(self, times: np.ndarray) -> np.ndarray:
        return interpolate(times, self.times, self.poses)


class Stretch(NamedTuple):
    track: Track
    times: np.ndarray
    """[N]: when each frame was taken, about `1 / FPS` apart."""
    images: np.ndarray


class Stretches:
    def __init__(self, rectifiers: Sequence[Rectifier], delays: Sequence[float], front: int) -> None:
        self.dropped, self.jumps = Counter[str](), 0
        """Frames by reason, and the number of jumps in the odometry."""
        self._rectifiers, self._delays, self._front = rectifiers, delays, front
        self._poses, self._best = list[tuple[float, ...]](), dict[int, Shot]()
        self._views: dict[tuple[int, int], tuple[float, np.ndarray]] = {}

    def of(self, events: Iterable[Pose | Shot]) -> Iterator[Stretch]:
        for event in events:
            if isinstance(event, Shot):
                self._offer(event._replace(time=event.time - self._delays[event.view]))
            elif math.isfinite(sum(event.placement)):
                if self._poses and event.time < self._poses[-1][0] - 1:  # the clock was set back
                    yield from self._flush(math.inf)
                self._poses.append((event.time, *event.placement))
                if event.time - self._poses[0][0] > _WINDOW + _PATIENCE:
                    yield from self._flush(event.time - _PATIENCE)
        yield from self._flush(math.inf)

    def _offer(self, shot: Shot) -> None:
        """Only the picture that is nearest to each tick is decoded."""
        best, tick = self._best.get(shot.view), round(shot.time * FPS)
        if best and round(best.time * FPS) != tick:
            self._develop(best)
        elif best and abs(best.time - tick / FPS) <= abs(shot.time - tick / FPS):
            return
        self._best[shot.view] = shot

    def _develop(self, shot: Shot) -> None:
        with contextlib.suppress(ValueError):
            self._views[round(shot.time * FPS), shot.view] = shot.time, self._rectifiers[shot.view](shot.picture())
        if len(self._views) > 2 * (_WINDOW + _PATIENCE) * FPS * len(self._delays):  # the odometry has fallen silent
            self._views.popitem()

    def _flush(self, until: float) -> Iterator[Stretch]:
        while until == math.inf and self._best:
            self._develop(self._best.popitem()[1])
        rows = np.array([pose for pose in self._poses if pose[0] <= until]).reshape(-1, 8)
        self._poses = [pose for pose in self._poses if pose[0] > until]
        for track in self._unbroken(rows[np.unique(rows[:, 0], return_index=True)[1]]):
            yield from self._moving(track)
        unused = {key for key in self._views if key[0] / FPS <= until}
        self.dropped["without odometry"] += sum(view == self._front for _, view in unused)
        self._views = {key: own for key, own in self._views.items() if key not in unused}

    def _unbroken(self, rows: np.ndarray) -> Iterator[Track]:
        if len(rows) < 2:
            return
        if np.median(np.abs(euler(rows[:, 4:])[:, :2]).max(1)) > 0.8:
            raise InputError("its odometry is not that of a level base with z up. Choose another with --odometry.")
        times, poses = rows[:, 0], planar(rows[:, 1:])
        seconds, steps = np.diff(times)[:, None], np.diff(poses, axis=0)
        steps[:, 2] = wrap(steps[:, 2])
        # A jump is a step that the speed around it does not explain.
        excess = steps - seconds * ndimage.median_filter(steps / seconds, (7, 1), mode="mirror")
        jumped = (np.hypot(*excess.T[:2]) > 0.1 + seconds[:, 0]) | (np.abs(excess[:, 2]) > 0.15 + 3 * seconds[:, 0])
        self.jumps += int(jumped.sum())
        poses[:, 2] = np.unwrap(poses[:, 2])
        for piece in np.split(np.arange(len(rows)), 1 + np.flatnonzero(jumped | (seconds[:, 0] > _GAP))):
            yield Track(times[piece], poses[piece])

    def _moving(self, track: Track) -> Iterator[Stretch]:
        ticks = range(math.ceil(track.times[0] * FPS), math.floor(track.times[-1] * FPS) + 1)
        frames = [[self._views.pop((tick, view), None) for view in range(len(self._delays))] for tick in ticks]
        if not frames:
            return
        stamps = np.array([[shot[0] if shot else np.nan for shot in frame] for frame in frames])
        times = stamps[:, self._front]
        whole = (np.ptp(stamps, axis=1) <= _TOGETHER) & (times >= track.times[0]) & (times <= track.times[-1])
        steps = np.diff(track.at(np.where(whole, times, np.divide(ticks, FPS))), axis=0)
        moves = (np.hypot(*steps.T[:2]) > _STILL[0]) | (np.abs(steps[:, 2]) > _STILL[1])
        reasons = np.where(np.append(moves, False) | np.append(False, moves), "without pictures", "standing still")
        for (run,) in ndimage.find_objects(ndimage.label(np.append(moves & whole[:-1] & whole[1:], False))[0]):
            rows = slice(run.start, run.stop + 1)
            images = np.array([[shot and shot[1] for shot in frame] for frame in frames[rows]])
            frozen = (images[1:] == images[:-1]).all((2, 3, 4)).mean(0).max() > 0.5
            reasons[rows] = "frozen or blank" if frozen else ""
            if not frozen:
                yield Stretch(track, times[rows], images)
        self.dropped.update(filter(None, reasons.tolist()))
