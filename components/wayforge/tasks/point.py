"""Point goal (ABot-N1 4.2.2 and 5.1): reach a coordinate, touch nothing, and stop there."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import to_body, to_world
from wayforge.contracts.robot import CONTROL_PERIOD, HORIZON
from wayforge.planning.astar import CLEARANCE_WEIGHT, plan_route, route_length
from wayforge.planning.field import MARGIN, SPACING, CostField
from wayforge.tasks.site import Site
from wayforge.world.walkability import room_at, segment_clear

SHORTEST, LONG, LONGEST = 3.0, 12.0, 20.0  # m of geodesic
DETOUR, WINDING = 1.1, 1.5  # ratios of geodesic to straight line
SUCCESS_RADIUS = 0.5
LOOK_AHEAD = 3.0  # m along the route to the affordance point
_END_GAP = 0.15  # m between the robot's side and any obstacle, at the start and at the goal
_SIGHT_MARGIN = 0.12  # m that the line of sight to the affordance point keeps from obstacles
_GOALS_TRIED = 25
_NO_EYES = np.zeros((0, 2))


@dataclass(frozen=True)
class Episode:
    scene: str
    start: tuple[float, float, float]
    goal: tuple[float, float]
    geodesic: float
    seed: int


class _Demand(NamedTuple):
    shortest: float
    longest: float
    detour: float


_ANY, _OBSTRUCTED = _Demand(SHORTEST, LONGEST, DETOUR), _Demand(SHORTEST, LONGEST, 1.0)
_IN_TURN = _Demand(LONG, LONGEST, DETOUR), _Demand(SHORTEST, LONGEST, WINDING), _Demand(SHORTEST, LONG, DETOUR)


def sample_episodes(site: Site, numbers: range, seed: int) -> list[Episode]:
    """The episodes with these numbers. Each depends on the scene's content, `seed` and its number alone.

    They are long, winding and short in turn. Where a scene has no such route, any with a detour will do; and in a
    scene too open for that, any whose straight line is blocked.
    """
    grid, radius = site.grid, site.body.radius
    rows, columns = np.nonzero(grid.main_space(radius) & (grid.room * grid.resolution > radius + _END_GAP))
    spots = grid.to_world(np.column_stack([columns, rows]) + 0.5)
    episodes, spots = [], spots[site.holds(spots)]
    for number in numbers:
        rng = np.random.default_rng([seed, number, len(spots)])
        demands = (_IN_TURN[number % 3], _ANY, _OBSTRUCTED) if len(spots) else ()
        attempts = (_try_goal(site, spots, demand, rng) for demand in demands for _ in range(_GOALS_TRIED))
        episode = next(filter(None, attempts), None)
        if episode is None:
            raise InputError(
                f"{site.source} has no route of {SHORTEST:g} to {LONGEST:g} m that bends round an obstacle, for a "
                f"robot of radius {radius:g} m. Check its floor and scale with `wayforge scene show`."
            )
        episodes.append(episode)
    return episodes


def _try_goal(site: Site, spots: np.ndarray, demand: _Demand, rng: np.random.Generator) -> Episode | None:
    goal, radius = spots[rng.integers(len(spots))], site.body.radius
    starts, estimate = CostField(site.grid, goal, radius, 0, demand.longest).nodes()
    straight = np.hypot(*(starts - goal).T)
    in_range = (estimate >= demand.shortest) & (estimate <= demand.longest * 1.05)
    likely = np.flatnonzero(in_range & site.holds(starts) & (estimate >= (demand.detour + 0.02) * straight))
    for index in rng.choice(likely, min(len(likely), 4), replace=False):
        if site.grid.clearance(starts[index : index + 1])[0] > radius + _END_GAP:
            route = plan_route(site.grid, starts[index], goal, radius)
            geodesic = route_length(route)
            bends = len(route) > 2 and site.holds(route).all()
            if bends and max(demand.shortest, demand.detour * straight[index]) <= geodesic <= demand.longest:
                start = (float(starts[index, 0]), float(starts[index, 1]), rng.uniform(-np.pi, np.pi))
                return Episode(site.source, start, tuple(goal.tolist()), geodesic, int(rng.integers(2**31)))
    return None


def succeeded(episode: Episode, position: np.ndarray, stopped: bool, contact: bool) -> bool:
    return stopped and not contact and math.dist(position[:2], episode.goal) <= SUCCESS_RADIUS


class Expert:
    """Privileged: knows the map and the true pose."""

    def __init__(self, site: Site, goal: np.ndarray) -> None:
        self.site = site
        self.field = CostField(site.grid, goal, site.body.radius, CLEARANCE_WEIGHT, LONGEST + 2)

    def advise(self, pose: np.ndarray, eyes: np.ndarray = _NO_EYES) -> tuple[np.ndarray, np.ndarray]:
        """The next waypoints [HORIZON, 4] (x, y, yaw, arrive) and the affordance point [2], both in the body frame.

        The point is in sight of the robot's centre, and of any `eyes` [N, 2] elsewhere on it.
        """
        grid, body = self.site.grid, self.site.body
        route, arrives = self.field.descend(pose[:2], LOOK_AHEAD)
        eyes = grid.to_grid(to_world(pose, eyes)) if len(eyes) else eyes
        farthest, clearance = _survey(grid.room, grid.to_grid(route), eyes, grid.resolution, body.radius + MARGIN / 2)
        ahead = to_body(pose, route)
        stride, turn = body.max_speed * CONTROL_PERIOD, body.max_turn_rate * CONTROL_PERIOD
        return _follow(ahead, clearance - body.radius, arrives, stride, turn), ahead[farthest]


@njit(cache=True)
def _survey(
    room: np.ndarray, route: np.ndarray, eyes: np.ndarray, resolution: float, standing: float
) -> tuple[int, np.ndarray]:
    """The paper's safety check: back along the route to a point in plain sight. Also each point's clearance."""
    clearance = np.array([room_at(room, x, y) * resolution for x, y in route])
    margin = min(_SIGHT_MARGIN, standing / 2) / resolution
    for index in range(len(route) - 1, 0, -1):
        x, y = route[index]
        seen = clearance[index] >= standing and segment_clear(room, route[0, 0], route[0, 1], x, y, margin)
        for eye in eyes:
            seen = seen and segment_clear(room, eye[0], eye[1], x, y, margin / 6)
        if seen:
            return index, clearance
    return 0, clearance


@njit(cache=True)
def _follow(route: np.ndarray, gaps: np.ndarray, arrives: bool, stride: float, turn: float) -> np.ndarray:
    """Walk a body-frame route: turn towards it before moving, and shorten the step where it is narrow."""
    waypoints, last = np.zeros((HORIZON, 4)), len(route) - 1
    x = y = yaw = along = 0.0
    for step in range(HORIZON):
        target = route[min(int(along) + 5, last)]
        error = 0.0
        if math.hypot(target[0] - x, target[1] - y) > 1.5 * SPACING:
            error = (math.atan2(target[1] - y, target[0] - x) - yaw + math.pi) % (2 * math.pi) - math.pi
        yaw += min(max(error, -turn), turn)
        facing = min(max(1 - (abs(error) - 0.6) / 0.7, 0.0), 1.0)
        roomy = min(max(0.4 + gaps[min(int(along) + 1, last)] / 0.6, 0.5), 1.0)
        along = min(along + facing * roomy * stride / SPACING, last)
        behind, ahead = route[int(along)], route[min(int(along) + 1, last)]
        x, y = behind[0] + (along % 1) * (ahead[0] - behind[0]), behind[1] + (along % 1) * (ahead[1] - behind[1])
        waypoints[step] = x, y, yaw, 1.0 if arrives and along >= last - 1 else 0.0
    return waypoints
