"""By how much a camera's stamps are off, found by matching how its pictures turn with how the odometry does."""

import contextlib
from collections import deque
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wayforge.contracts.cameras import Rig, optical_axes
from wayforge.contracts.frames import between, compose
from wayforge.contracts.motion import planar
from wayforge.data.logs.log import Pose, Shot
from wayforge.planning.route import interpolate
from wayforge.robots.lens import Lens, Rectifier

_DELAYS = np.linspace(-0.6, 0.6, 241)  # s
_MIDDLE = 30  # columns to each side that are matched. Farther out, things stream past a robot that only moves ahead.
_ALIKE = 0.04  # s by which the estimates of one delay differ
_SPREAD = 0.015  # rad by which a good match errs
_STEP, _SHIFTS = 0.01, 40  # rad between the columns of a panorama; columns that it is tried to each side
_FEWEST, _MOST, _LONGEST = 25, 1000, 600.0  # pairs of pictures; s that are searched for them


def camera_delays(events: Iterable[Pose | Shot], rectifiers: Sequence[Rectifier], rig: Rig) -> list[float | None]:
    """For each camera, the seconds by which its stamps are late. None where the pictures do not show it."""
    grids = [_panorama(rig, view) for view in range(len(rectifiers))]
    poses, recent, turning = list[Pose](), deque[Pose](), -np.inf
    latest: dict[int, tuple[float, np.ndarray]] = {}
    turns: list[list[tuple[float, float, float]]] = [[] for _ in grids]
    for event in events:
        if isinstance(event, Pose):
            if (poses and not -1 < event.time - poses[0].time < _LONGEST) or min(map(len, turns)) >= _MOST:
                break
            recent.append(event)
            while abs(event.time - recent[0].time) > 0.5:
                recent.popleft()
            if abs(np.dot(event.placement[3:], recent[0].placement[3:])) < 0.999:  # 0.09 rad
                turning = event.time
            poses += [event] * bool(np.isfinite(turning))
        elif event.time - turning < 1 and (gap := event.time - latest.get(event.view, (-np.inf,))[0]) > 0.07:
            with contextlib.suppress(ValueError):
                grey = rectifiers[event.view](event.picture()).mean(2, dtype=np.float32)
                strip = cv2.remap(grey / (grey.mean() + 1), *grids[event.view], cv2.INTER_LINEAR, borderValue=(np.nan,))
                if gap < 0.3:
                    turns[event.view].append((event.time - gap, event.time, _turn(latest[event.view][1], strip)))
                latest[event.view] = event.time, strip
    track = np.array(sorted((pose.time, *pose.placement) for pose in poses)).reshape(-1, 8)
    track = track[np.isfinite(track).all(1)]
    path = planar(track[:, 1:])
    return [
        _fit(np.array(own), track[:, 0], compose(path, np.array([camera.forward, camera.left, camera.yaw])))
        if len(own) >= _FEWEST
        else None
        for own, camera in zip(turns, rig.cameras, strict=True)
    ]


def pooled(delays: Sequence[float | None]) -> list[float | None]:
    """One camera's delays in several recordings. Those that are unknown, or near their median, take its value."""
    if not (known := [delay for delay in delays if delay is not None]):
        return list(delays)
    usual = round(float(np.median(known)), 4)
    return [usual if delay is None or abs(delay - usual) < _ALIKE else delay for delay in delays]


def _panorama(rig: Rig, view: int) -> tuple[np.ndarray, np.ndarray]:
    """Where a view shows each bearing, in rows near the horizon. A turn of the robot only shifts that sideways."""
    (yaw, pitch, _), (focal, _, centre) = rig.mounts[view], rig.intrinsics[view]
    top, half = min(np.arctan(centre / focal) - pitch - 0.03, 0.2), _MIDDLE + _SHIFTS
    bearings, rises = np.meshgrid(yaw - _STEP * np.arange(-half, half + 1), top - np.linspace(0, 0.3, 12))
    rays = np.stack([np.cos(bearings), np.sin(bearings), np.tan(rises)], -1).reshape(-1, 3)
    pixels = Lens.of(rig, view).project(rays @ optical_axes(rig.mounts[view]))
    across, down = np.nan_to_num(pixels, nan=-9).T.reshape(2, *bearings.shape).astype(np.float32)
    return across.copy(), down.copy()


def _turn(before: np.ndarray, after: np.ndarray) -> float:
    middle = before[:, None, _SHIFTS:-_SHIFTS]
    gaps = np.abs(sliding_window_view(after, middle.shape[2], 1) - middle)
    known = np.isfinite(gaps)
    costs = (gaps.sum((0, 2), where=known) + 1) / (known.sum((0, 2)) + 1)
    best = 1 + int(costs[1:-1].argmin())
    left, middle, right = costs[best - 1 : best + 2]
    return _STEP * (best - _SHIFTS + np.clip((left - right) / (2 * max(left + right - 2 * middle, 1e-9)), -0.5, 0.5))


def _fit(turns: np.ndarray, times: np.ndarray, poses: np.ndarray) -> float | None:
    """`poses` are the camera's. Its picture shifts as it turns, and as it moves sideways past what is near."""
    poses[:, 2] = np.unwrap(poses[:, 2])
    moves = between(*(interpolate(turns[:, side] - _DELAYS[:, None], times, poses) for side in (0, 1)))
    causes = moves[..., 1:]
    errors = unexplained = turns[:, 2] - moves[..., 2]
    for _ in range(4):  # reweighted least squares, since some pairs match wrongly
        weighted = (causes / (1 + (errors[..., None] / _SPREAD) ** 2)).swapaxes(1, 2)
        shares = np.linalg.solve(weighted @ causes + 1e-3 * np.eye(2), weighted @ unexplained[..., None])
        errors = unexplained - (causes @ shares.clip(-0.3, 1))[..., 0]
    costs = np.log1p((errors / _SPREAD) ** 2).mean(1)
    best = int(costs.argmin())
    distinct = costs[best] < 0.8 * costs[np.abs(_DELAYS - _DELAYS[best]) > 0.25].min()
    return float(_DELAYS[best]) if distinct and 0 < best < len(costs) - 1 else None
