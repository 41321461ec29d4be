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
_NEARNESS = np.linspace(0, 1, 21)  # 1/m, of what a camera sees
_STEP, _SHIFTS = 0.01, 40  # rad between the columns of a panorama; columns that it is tried to each side
_FEWEST, _MOST, _LONGEST = 25, 400, 600.0  # pairs of pictures; s that are searched for them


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


def _panorama(rig: Rig, view: int) -> tuple[np.ndarray, np.ndarray]:
    """Where a view shows each bearing, in rows near the horizon. A turn of the robot only shifts that sideways."""
    (yaw, pitch, _), (focal, _, centre) = rig.mounts[view], rig.intrinsics[view]
    top, half = min(np.arctan(centre / focal) - pitch - 0.03, 0.2), rig.cameras[view].fov / 2
    bearings, rises = np.meshgrid(yaw + np.arange(half, -half, -_STEP), top - np.linspace(0, 0.3, 12))
    rays = np.stack([np.cos(bearings), np.sin(bearings), np.tan(rises)], -1).reshape(-1, 3)
    pixels = Lens.of(rig, view).project(rays @ optical_axes(rig.mounts[view]))
    across, down = np.nan_to_num(pixels, nan=-9).T.reshape(2, *bearings.shape).astype(np.float32)
    return across.copy(), down.copy()


def _turn(before: np.ndarray, after: np.ndarray) -> float:
    padded = np.pad(after, ((0, 0), (_SHIFTS, _SHIFTS)), constant_values=np.nan)
    gaps = np.abs(sliding_window_view(padded, after.shape[1], 1) - before[:, None])
    known = np.isfinite(gaps)
    costs = (gaps.sum((0, 2), where=known) + 1) / (known.sum((0, 2)) + 1)
    best = 1 + int(costs[1:-1].argmin())
    left, middle, right = costs[best - 1 : best + 2]
    return _STEP * (best - _SHIFTS + np.clip((left - right) / (2 * max(left + right - 2 * middle, 1e-9)), -0.5, 0.5))


def _fit(turns: np.ndarray, times: np.ndarray, poses: np.ndarray) -> float | None:
    """`poses` are the camera's. Its picture shifts as it turns, and as it moves sideways past what is near."""
    poses[:, 2] = np.unwrap(poses[:, 2])
    moves = between(*(interpolate(turns[:, side] - _DELAYS[:, None], times, poses) for side in (0, 1)))
    errors = (np.abs(moves[..., 2] + nearness * moves[..., 1] - turns[:, 2]) for nearness in _NEARNESS)
    costs = np.min([own.clip(max=0.05).mean(1) for own in errors], 0)  # clipped, for pairs that matched wrongly
    best = int(costs.argmin())
    distinct = costs[best] < 0.8 * costs[np.abs(_DELAYS - _DELAYS[best]) > 0.25].min()
    return float(_DELAYS[best]) if distinct and 0 < best < len(costs) - 1 else None
