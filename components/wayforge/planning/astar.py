"""A* for a disc. Every step of a route passes the exact swept-disc test."""

import heapq
import math

import numpy as np
from numba import njit

from wayforge.contracts.errors import InputError
from wayforge.world.walkability import Walkability, room_at, segment_clear

COMFORT = 0.6  # m between the robot's side and an obstacle, beyond which more room is worth nothing
CLEARANCE_WEIGHT = 5.0


@njit(cache=True, inline="always")
def crowding(gap: float) -> float:
    """The clearance cost of a metre, from 1 when brushing an obstacle to 0 at `COMFORT`."""
    return max(1 - gap / COMFORT, 0.0) ** 2


def plan_route(
    grid: Walkability,
    start: np.ndarray,
    goal: np.ndarray,
    radius: float,
    clearance_weight: float = 0.0,
    decay: float = 0.0,
) -> np.ndarray:
    """The route [N, 2] that minimises length x (1 + `clearance_weight` x crowding). Unweighted, it is taut.

    With a `decay` in metres, crowding is exp(-distance to an obstacle / decay), as in TANGO's eq. 1.
    """
    for name, point in (("start", start), ("goal", goal)):
        if not grid.sweeps_clear(point, point, radius):
            raise InputError(
                f"the {name} ({point[0]:g}, {point[1]:g}) is off the map, or within {radius:g} m of an obstacle. "
                "`wayforge scene show` draws where the robot fits."
            )
    ends = grid.to_grid(np.array([start[:2], goal[:2]], float))
    route = _search(grid.room, ends, radius / grid.resolution, grid.resolution, float(clearance_weight), decay)
    if not len(route):
        raise InputError(
            f"the goal ({goal[0]:g}, {goal[1]:g}) is unreachable from ({start[0]:g}, {start[1]:g}) for a robot of "
            f"radius {radius:g} m. `wayforge scene show` draws the space that is connected."
        )
    for _ in range(0 if clearance_weight else 2):
        route = _pull_taut(grid.room, route, radius / grid.resolution)[::-1].copy()
    return grid.to_world(route)


def route_length(route: np.ndarray) -> float:
    return float(np.linalg.norm(np.diff(route[:, :2], axis=0), axis=1).sum())


@njit(cache=True)
def _search(
    room: np.ndarray, ends: np.ndarray, radius: float, resolution: float, weight: float, decay: float
) -> np.ndarray:
    (x0, y0), (x1, y1) = ends
    if weight == 0 and segment_clear(room, x0, y0, x1, y1, radius):
        return ends
    columns = room.shape[1]
    # Zero means unvisited, so a short search on a huge map touches only the memory that it needs.
    cost, parent, closed = np.zeros(room.size), np.empty(room.size, np.int32), np.zeros(room.size, np.bool_)
    frontier = [(0.0, 0)][:0]
    for j in range(int(y0) - 2, int(y0) + 3):
        for i in range(int(x0) - 2, int(x0) + 3):
            if segment_clear(room, x0, y0, i + 0.5, j + 0.5, radius):
                cost[j * columns + i], parent[j * columns + i] = (
                    1 + (1 + weight) * math.hypot(i + 0.5 - x0, j + 0.5 - y0),
                    -1,
                )
                heapq.heappush(frontier, (0.0, j * columns + i))
    while frontier:
        cell = heapq.heappop(frontier)[1]
        if closed[cell]:
            continue
        closed[cell] = True
        j, i = divmod(cell, columns)
        if max(abs(i + 0.5 - x1), abs(j + 0.5 - y1)) <= 1.5 and segment_clear(room, i + 0.5, j + 0.5, x1, y1, radius):
            route = [(x1, y1)]
            while cell >= 0:
                route.append((cell % columns + 0.5, cell // columns + 0.5))
                cell = parent[cell]
            route.append((x0, y0))
            return np.array(route[::-1])
        for dj in (-1, 0, 1):
            for di in (-1, 0, 1):
                there, other = room_at(room, i + di, j + dj), cell + dj * columns + di
                if there == 0 or there < radius - 1e-4 or closed[other]:
                    continue
                crowded = math.exp(-there * resolution / decay) if decay else crowding((there - radius) * resolution)
                total = cost[cell] + math.hypot(di, dj) * (1 + weight * crowded)
                if 0 < cost[other] <= total:
                    continue
                tight = min(there, room[j, i]) ** 2 <= radius**2 + 0.51
                if tight and not segment_clear(room, i + 0.5, j + 0.5, i + di + 0.5, j + dj + 0.5, radius):
                    continue
                cost[other], parent[other] = total, cell
                across, along = abs(i + di + 0.5 - x1), abs(j + dj + 0.5 - y1)
                heapq.heappush(frontier, (total + max(across, along) + 0.41421356 * min(across, along), other))
    return np.empty((0, 2))


@njit(cache=True)
def _pull_taut(room: np.ndarray, route: np.ndarray, radius: float) -> np.ndarray:
    """From each corner, go straight to the farthest point along the route that the disc can reach."""
    corners, at = [(route[0, 0], route[0, 1])], 1
    while at < len(route) - 1:
        x, y = corners[-1]
        if not segment_clear(room, x, y, route[at + 1, 0], route[at + 1, 1], radius):
            dx, dy = route[at + 1, 0] - route[at, 0], route[at + 1, 1] - route[at, 1]
            reached, step = 0.0, 0.5
            while step * math.hypot(dx, dy) > 1:
                if segment_clear(
                    room, x, y, route[at, 0] + (reached + step) * dx, route[at, 1] + (reached + step) * dy, radius
                ):
                    reached += step
                step /= 2
            corners.append((route[at, 0] + reached * dx, route[at, 1] + reached * dy))
        at += 1
    corners.append((route[-1, 0], route[-1, 1]))
    return np.array(corners)
