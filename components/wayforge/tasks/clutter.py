"""Puts obstacles on a route (TANGO C.1): aligned with it, clear of its ends, of each other and of other routes."""

from collections.abc import Sequence

import numpy as np

from wayforge.contracts.frames import to_body, to_world
from wayforge.planning.route import Route
from wayforge.tasks.course import Course
from wayforge.world.procedural.obstacles import DESIGNS, Behaviour, Obstacle

SHARES = (0.44, 0.15, 0.41)  # of stride, sidle and squat
LEVELS = {"stride": (0.05, 0.15), "sidle": (0.40, 0.46), "squat": (1.0, 1.2)}  # m; see `Obstacle.level`
CLEAR_OF_ENDS, CLEAR_OF_ROUTES = 1.5, 0.6  # m
_APART, _BARS_APART = 2.3, 0.9  # m along the route between two obstacles, and between two bars
SKEW = 0.17  # rad that a bar or a beam may be turned from square to the route
_PLACES_TRIED = 12


def place(
    course: Course, route: Route, kinds: Sequence[Behaviour], others: Sequence[Route], rng: np.random.Generator
) -> tuple[Obstacle, ...] | None:
    """An obstacle of each kind, in the order that the route meets them; None if one finds no place."""
    placed: dict[float, Obstacle] = {}
    for kind in kinds:
        free = (route.arc > CLEAR_OF_ENDS + 0.3) & (route.arc < route.length - CLEAR_OF_ENDS - 0.3)
        for at, other in placed.items():
            free &= np.abs(route.arc - at) > (_BARS_APART if kind == other.kind == "stride" else _APART)
        for at in rng.permutation(route.arc[free])[:_PLACES_TRIED]:
            obstacle = _fit(course, route.at(at), kind, rng)
            elsewhere = [route.points[np.abs(route.arc - at) > 1.2], *(other.points for other in others)]
            if (
                obstacle
                and distance_to(obstacle, np.vstack(elsewhere)).min() > CLEAR_OF_ROUTES
                and all(
                    distance_to(other, _spine(obstacle)).min() > 0.4 for other in (*course.obstacles, *placed.values())
                )
            ):
                placed[at] = obstacle
                break
        else:
            return None
    return tuple(placed[at] for at in sorted(placed))


def distance_to(obstacle: Obstacle, points: np.ndarray) -> np.ndarray:
    """Metres from points [N, 2] to the rectangle that an obstacle covers."""
    x, y = to_body(np.array(obstacle.pose), points).T
    return np.hypot(
        (np.abs(x) - obstacle.depth / 2).clip(0), np.maximum(y - obstacle.left, -obstacle.right - y).clip(0)
    )


def draw_size(kind: Behaviour, rng: np.random.Generator, level: float | None = None) -> tuple[str, float, float]:
    """An obstacle's `name`, `level` and `depth`."""
    name = str(rng.choice([name for name, design in DESIGNS.items() if design.kind == kind]))
    level, depths = level or rng.uniform(*LEVELS[kind]), DESIGNS[name].depth
    return name, level, rng.uniform(*depths) if depths else level


def _spine(obstacle: Obstacle) -> np.ndarray:
    return to_world(np.array(obstacle.pose), np.linspace((0, -obstacle.right), (0, obstacle.left), 20))


def _fit(course: Course, pose: np.ndarray, kind: Behaviour, rng: np.random.Generator) -> Obstacle | None:
    """An obstacle that reaches to the nearest wall or furniture on each side, or as far as such a thing does."""
    name, level, depth = draw_size(kind, rng)
    pose = pose + np.array([0, 0, 0 if kind == "sidle" else rng.uniform(-SKEW, SKEW)])
    longest = 2.2 if kind == "sidle" else rng.uniform(0.7, 1.4)
    edges = to_world(pose, np.array([(-depth / 2, 0), (0, 0), (depth / 2, 0)]))
    left, right = np.min(
        [course.site.grid.ranges(edge, pose[2] + np.array([1, -1]) * np.pi / 2, longest) for edge in edges], 0
    )
    if min(left, right) < (0.55 if kind == "sidle" or name == "barrier" else 0.4):
        return None
    # The robot needs room to turn sideways on both sides of a gap.
    turning = to_world(pose, np.linspace((-depth / 2 - 0.8, 0), (depth / 2 + 0.8, 0), 12))
    if kind == "sidle" and course.clearance(turning).min() < 0.45:
        return None
    x, y, yaw, level, depth, left, right = np.round([*pose, level, depth, left, right], 4).tolist()
    return Obstacle(name, (x, y, yaw), level, depth, left, right, int(rng.integers(2**31)))
