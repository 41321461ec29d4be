"""A smooth route, and the headings and velocity commands that walk it (TANGO C.2, Plan)."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import ndimage

from wayforge.contracts.frames import bearing, between, compose, wrap

SPACING = 0.1  # m between a route's points
COMMAND_RATE = 50  # Hz
CLEARANCE_DECAY = 0.2  # m: d_0 of eq. 1
NARROW = 0.68  # m: w_min, the free width below which the robot turns sideways
_SIDEWAYS, _TURNING = 0.35, 0.2  # m before and after a narrow passage that are walked sideways, and spent turning
_SETBACK = 0.016  # m behind the route that a sideways robot walks, to make room for its knees
Clearance = Callable[[np.ndarray], np.ndarray]
"""Metres from points [..., 2] to whatever cannot be stepped over or ducked under."""


class Route:
    """Evenly spaced points [N, 2]."""

    def __init__(self, points: np.ndarray) -> None:
        travelled = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))
        self.length = float(travelled[-1])
        self.arc = np.linspace(0, self.length, max(round(self.length / SPACING), 2) + 1)
        self.points = interpolate(self.arc, travelled, points)

    @cached_property
    def tangents(self) -> np.ndarray:
        """[N]: the direction of travel, unwrapped."""
        return np.unwrap(bearing(np.gradient(self.points, axis=0)))

    @property
    def normals(self) -> np.ndarray:
        """[N, 2], pointing left."""
        return np.column_stack([-np.sin(self.tangents), np.cos(self.tangents)])

    def at(self, arc: np.ndarray | float) -> np.ndarray:
        """The pose [..., 3] at these distances along the route."""
        return interpolate(arc, self.arc, np.column_stack([self.points, self.tangents]))

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of `points` [N, 2], the distance along the route to its nearest point, and the distance from it."""
        gaps = np.abs((points @ [1, 1j])[:, None] - self.points @ [1, 1j])
        return self.arc[gaps.argmin(1)], gaps.min(1)

    def relaxed(self, clearance: Clearance) -> "Route":
        """Smoothed as an elastic band in the potential of eq. 1, which also centres it in doors and gaps."""
        route = self
        for _ in range(30):
            sides = route.points + 0.03 * np.array([-1, 1])[:, None, None] * route.normals
            right, left = np.exp(-clearance(sides) / CLEARANCE_DECAY)
            smooth = np.pad(route.points, ((4, 4), (0, 0)), "reflect", reflect_type="odd")
            smooth = ndimage.gaussian_filter1d(smooth, 1.0, axis=0)[4:-4]
            smooth[1:-1] += (0.2 * (right - left)[:, None] * route.normals)[1:-1]
            route = Route(smooth)
        return route


def interpolate(at: np.ndarray | float, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`np.interp` for each column of `values` [N, C]."""
    return np.stack([np.interp(at, known, column) for column in values.T], -1)


def headings(route: Route, clearance: Clearance) -> np.ndarray:
    """[N]: the way to face. It is the tangent, turned by 90 degrees through each passage narrower than `NARROW`."""
    across = np.arange(0, 1.0, 0.02)
    probes = route.points + np.array([1, -1])[:, None, None, None] * across[:, None, None] * route.normals
    left, right = np.cumprod(clearance(probes) > 0.01, axis=1).sum(1) * 0.02
    facing = route.tangents.copy()
    for (inside,) in ndimage.find_objects(ndimage.label(ndimage.binary_closing(left + right < NARROW, [1] * 7))[0]):
        first, last, axis = route.arc[inside.start], route.arc[inside.stop - 1], np.median(route.tangents[inside])
        share = np.clip((np.minimum(route.arc - first, last - route.arc) + _SIDEWAYS) / _TURNING + 1, 0, 1)
        # The left shoulder always leads. A model that was shown both turns would take their mean, and walk straight on.
        facing += share * (axis - np.pi / 2 - facing)
    return facing


def velocity_commands(route: Route, facing: np.ndarray, start_yaw: float, limits: np.ndarray) -> np.ndarray:
    """[T, 3] body-frame (vx, vy, yaw rate) at `COMMAND_RATE`, from rest to rest and within the ellipsoid `limits`."""
    poses = compose(
        np.column_stack([route.points, facing]), np.abs(np.sin(facing - route.tangents))[:, None] * [-_SETBACK, 0, 0]
    )
    poses[:, 2] = facing
    poses = np.vstack([poses[0] + [0, 0, wrap(start_yaw - facing[0])], poses])
    moves = between(poses[:-1], poses[1:])
    clock = np.append(0, np.cumsum(np.linalg.norm(moves / limits, axis=1) + 1e-9))
    # Smoothing the clock, and not the poses, eases the start and the stop without cutting a corner.
    ticks = np.arange(-0.4, clock[-1] + 0.4, 1 / COMMAND_RATE).clip(0, clock[-1])
    timed = interpolate(ndimage.uniform_filter1d(ticks, int(0.7 * COMMAND_RATE), mode="nearest"), clock, poses)
    return between(timed[:-1], timed[1:]) * COMMAND_RATE
