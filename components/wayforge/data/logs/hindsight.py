"""Goals, waypoints and affordance pixels from where the robot went next."""

from collections.abc import Iterator

import numpy as np

from wayforge.contracts.cameras import RANGE_COLUMNS, Rig
from wayforge.contracts.frames import between, to_body
from wayforge.contracts.robot import CONTROL_PERIOD, HORIZON
from wayforge.data.logs.stretches import Track
from wayforge.planning.route import interpolate
from wayforge.tasks.expert import LOOK_AHEAD
from wayforge.tasks.point import LONGEST, SHORTEST

LEAST = 1.0  # m in an episode
_ARRIVED, _SPACING, _TICK = 0.1, 0.1, 0.05  # m from the goal; m between the points that a pixel may name; s
_ABOUT = 0.7  # m before and after a place at which the robot turns back, and from a place that it comes back to


def _travelled(places: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(np.linalg.norm(np.diff(places[:, :2], axis=0), axis=1)))


def legs(places: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[slice, float]]:
    """Frames at places [N, 2] as runs whose last could have been their goal, each with its length.

    A leg ends where the robot stops, turns back or would close a loop, or else after a random distance.
    """
    arc, start = _travelled(places), 0
    before, after = (interpolate(arc + way * _ABOUT, arc, places) - places for way in (-1, 1))
    folded = (before * after).sum(1) / _ABOUT**2
    turns = (folded > 0.3) & (folded >= np.roll(folded, 1)) & (folded > np.roll(folded, -1))
    while start < len(places):
        reach = arc[start] + rng.uniform(2 * SHORTEST, LONGEST)
        end = len(places) - 1 if reach + SHORTEST > arc[-1] else int(np.searchsorted(arc, reach))
        end = next((row for row in range(start + 1, end) if turns[row]), end)
        while (
            (arc[end] - arc[start:end] > SHORTEST) & (np.hypot(*(places[start:end] - places[end]).T) < _ABOUT)
        ).any():
            end -= 1
        yield slice(start, end + 1), arc[end] - arc[start]
        start = end + 1


def labels(track: Track, times: np.ndarray, rig: Rig, radius: float) -> dict[str, np.ndarray]:
    """The columns of a leg whose frames were taken at `times`."""
    poses, ticks = track.at(times), np.append(np.arange(times[0], times[-1], _TICK), times[-1])
    arc = _travelled(track.at(ticks))
    due = np.minimum(times[:, None] + CONTROL_PERIOD * np.arange(1, HORIZON + 1), times[-1])
    waypoints, arrive = between(poses[:, None], track.at(due)), arc[-1] - np.interp(due, ticks, arc) <= _ARRIVED

    along = np.interp(times, ticks, arc)[:, None] + np.arange(0, LOOK_AHEAD[0] + 1e-9, _SPACING)
    passed = np.maximum(np.interp(along, arc, ticks), times[:, None])
    ahead = to_body(poses[:, None], track.at(passed))
    farthest = np.arange(len(times)), _in_sight(ahead @ [1, 1j], radius)
    pixels, odometry = rig.pixels_of(ahead[farthest]), between(poses[0], poses)
    return {
        "observation.state": odometry,
        "observation.goal": to_body(poses, poses[-1]),
        "action": np.dstack([waypoints[..., :2], np.sin(waypoints[..., 2]), np.cos(waypoints[..., 2]), arrive]),
        "affordance.pixel": pixels,
        "affordance.intent": pixels,
        "world.ranges": np.zeros((len(times), len(rig.cameras), RANGE_COLUMNS)),
        "world.pose": between(np.zeros(3), poses),
        "world.mounts": np.tile(rig.mounts, (len(times), 1, 1)),
        "world.times": np.column_stack([times, passed[farthest]]),
    }


def _in_sight(paths: np.ndarray, radius: float) -> np.ndarray:
    """The last point of each complex path [N, K] that a straight line reaches within the ground that the body swept.

    With no map, that ground is all that is known to be free.
    """
    ends, points = paths[:, :, None], paths[:, None]
    shares = ((points * ends.conj()).real / np.maximum(np.abs(ends) ** 2, 1e-9)).clip(0, 1)
    clear = np.tril(np.abs(points - shares * ends)).max(2) <= radius
    return np.cumprod(clear, 1).sum(1) - 1
