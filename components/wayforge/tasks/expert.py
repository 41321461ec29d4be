"""The planar robot's expert. It is privileged: it knows the map and the true pose."""

import math

import numpy as np
from numba import njit

from wayforge.contracts.frames import to_body, to_world
from wayforge.contracts.robot import CONTROL_PERIOD, HORIZON
from wayforge.planning.astar import CLEARANCE_WEIGHT
from wayforge.planning.field import MARGIN, SPACING, CostField
from wayforge.tasks.site import Site
from wayforge.world.walkability import room_at, segment_clear

LOOK_AHEAD = 3.0, 5.0  # m along the route to the affordance point, indoors and outdoors
_REACH = 22.0, 52.0  # m from the goal within which it knows the way
_SIGHT_MARGIN = 0.12  # m that the line of sight to the affordance point keeps from obstacles
NO_EYES = np.zeros((0, 2))


class Expert:
    def __init__(self, site: Site, goal: np.ndarray, reach: float | None = None) -> None:
        self.site, body, outdoors = site, site.body, site.scene.outdoors
        self.field = CostField(site.grid, goal, body.radius, CLEARANCE_WEIGHT, reach or _REACH[outdoors])
        self.stride = min(body.max_speed, (not outdoors and body.indoor_speed) or math.inf) * CONTROL_PERIOD
        self.look_ahead = LOOK_AHEAD[outdoors]

    def route(self, pose: np.ndarray, length: float) -> tuple[np.ndarray, bool]:
        """As `CostField.descend`. From prohibited ground, it leads back the shortest way."""
        route, arrives = self.field.descend(pose[:2], length)
        if len(route) > 1 or self.site.grid.solid is self.site.grid:
            return route, arrives
        nodes, _ = self.field.nodes()
        gaps = np.abs((nodes - pose[:2]) @ [1, 1j])
        out = np.linspace(pose[:2], nodes[gaps.argmin()], int(gaps.min() / SPACING) + 2)
        onward, arrives = self.field.descend(out[-1], length)
        return np.vstack([out, onward[1:]]), arrives

    def advise(self, pose: np.ndarray, eyes: np.ndarray = NO_EYES) -> tuple[np.ndarray, np.ndarray]:
        """The next waypoints [HORIZON, 4] (x, y, yaw, arrive) and the affordance point [2], both in the body frame.

        The point is in sight of the robot's centre, and of any `eyes` [N, 2] elsewhere on it.
        """
        return self.along(pose, *self.route(pose, self.look_ahead), eyes)

    def along(
        self, pose: np.ndarray, route: np.ndarray, arrives: bool, eyes: np.ndarray, most: np.ndarray | float = np.inf
    ) -> tuple[np.ndarray, np.ndarray]:
        """`advise`, for a given route. Each waypoint goes at `most` that many metres along it."""
        grid, body = self.site.grid, self.site.body
        eyes = grid.to_grid(to_world(pose, eyes)) if len(eyes) else eyes
        cells, standing = grid.to_grid(route), body.radius + MARGIN / 2
        farthest, clearance = _survey(grid.room, cells, eyes, grid.resolution, standing)
        if clearance[0] < body.radius and grid.solid is not grid:  # it trespasses, and sees its way over that ground
            legal = np.flatnonzero(clearance > standing)
            farthest = max((at for at in legal[:8] if grid.solid.sweeps_clear(pose, route[at], 0.1)), default=0)
        ahead, limits = to_body(pose, route), np.broadcast_to(most, HORIZON).clip(0) / SPACING
        turn = body.max_turn_rate * CONTROL_PERIOD
        return _follow(ahead, clearance - body.radius, arrives, self.stride, turn, limits), ahead[farthest]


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
def _follow(
    route: np.ndarray, gaps: np.ndarray, arrives: bool, stride: float, turn: float, limits: np.ndarray
) -> np.ndarray:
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
        along = min(along + facing * roomy * stride / SPACING, last, limits[step])
        behind, ahead = route[int(along)], route[min(int(along) + 1, last)]
        x, y = behind[0] + (along % 1) * (ahead[0] - behind[0]), behind[1] + (along % 1) * (ahead[1] - behind[1])
        waypoints[step] = x, y, yaw, 1.0 if arrives and along >= last - 1 else 0.0
    return waypoints
