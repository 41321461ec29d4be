"""A*'s cost to one goal from everywhere at once, by fast marching.

An expert that is pushed off its route needs a new one at every step. Descending this field gives it, free of the
45-degree bias of a grid search.
"""

import heapq
import math

import numpy as np
from numba import njit

from wayforge.planning.astar import crowding
from wayforge.world.walkability import Walkability

SPACING = 0.1  # m between nodes, and between the points of a descent
MARGIN = 0.07  # m that routes keep between the robot's side and any obstacle


class CostField:
    """The cost to `goal` for a disc, out to `reach` metres along each axis."""

    def __init__(self, grid: Walkability, goal: np.ndarray, radius: float, weight: float, reach: float) -> None:
        self.grid, self._stride = grid, max(round(SPACING / grid.resolution), 1)
        centre, cells = grid.to_grid(goal), reach / grid.resolution
        self._corner = np.maximum(centre - cells, 0).astype(int) // self._stride * self._stride
        (west, south), (east, north) = self._corner, (centre + cells).astype(int)
        gaps = grid.room[south : north : self._stride, west : east : self._stride] * grid.resolution - radius
        self._spacing, self._goal = self._stride * grid.resolution, self._to_nodes(goal)
        self.costs = _march(np.pad(gaps, 1, constant_values=-1), self._goal, float(weight), self._spacing)

    def at(self, points: np.ndarray) -> np.ndarray:
        """The cost at the node nearest to each point [N, 2]; infinite where there is no route."""
        i, j = np.rint(self._to_nodes(points)).astype(int).clip(0, np.array(self.costs.shape[::-1]) - 1).T
        return self.costs[j, i]

    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """The world position [N, 2] and cost [N] of every node that has a route."""
        j, i = np.nonzero(np.isfinite(self.costs))
        return self._to_world(np.column_stack([i, j])), self.costs[j, i]

    def descend(self, start: np.ndarray, length: float) -> tuple[np.ndarray, bool]:
        """The first `length` metres of the best route [N, 2] from `start`, and whether they end at the goal."""
        nodes, arrives = _descend(
            self.costs, self._to_nodes(start), self._goal, SPACING / self._spacing, int(length / SPACING)
        )
        return self._to_world(nodes), arrives

    def _to_nodes(self, points: np.ndarray) -> np.ndarray:
        return (self.grid.to_grid(points) - 0.5 - self._corner) / self._stride + 1

    def _to_world(self, nodes: np.ndarray) -> np.ndarray:
        return self.grid.to_world((nodes - 1) * self._stride + self._corner + 0.5)


@njit(cache=True)
def _march(gaps: np.ndarray, goal: np.ndarray, weight: float, spacing: float) -> np.ndarray:
    rows, columns = gaps.shape
    gap = gaps.ravel()
    costs, tentative = np.full(gap.size, np.inf), np.full(gap.size, np.inf)
    frontier = [(0.0, 0)][:0]
    for j in range(max(int(goal[1]) - 1, 0), min(int(goal[1]) + 3, rows)):
        for i in range(max(int(goal[0]) - 1, 0), min(int(goal[0]) + 3, columns)):
            if gaps[j, i] >= MARGIN:
                cost = math.hypot(i - goal[0], j - goal[1]) * spacing * (1 + weight * crowding(gaps[j, i]))
                heapq.heappush(frontier, (cost, j * columns + i))
    while frontier:
        cost, node = heapq.heappop(frontier)
        if costs[node] < np.inf:
            continue
        costs[node] = cost
        for other in (node - 1, node + 1, node - columns, node + columns):
            if gap[other] >= MARGIN and costs[other] == np.inf:
                step = spacing * (1 + weight * crowding(gap[other]))
                across, along = (
                    min(costs[other - 1], costs[other + 1]),
                    min(costs[other - columns], costs[other + columns]),
                )
                if abs(across - along) >= step:
                    arrival = min(across, along) + step
                else:
                    arrival = (across + along + math.sqrt(2 * step**2 - (across - along) ** 2)) / 2
                if arrival < tentative[other]:
                    tentative[other] = arrival
                    heapq.heappush(frontier, (arrival, other))
    return costs.reshape(rows, columns)


@njit(cache=True, inline="always")
def _interpolate(costs: np.ndarray, x: float, y: float) -> float:
    """Bilinear; a node with no route counts as a little worse than its worst neighbour, which steers away from it."""
    if not (0 <= x < costs.shape[1] - 1 and 0 <= y < costs.shape[0] - 1):
        return np.inf
    i, j = int(x), int(y)
    corners, worst = (costs[j, i], costs[j, i + 1], costs[j + 1, i], costs[j + 1, i + 1]), -1.0
    for cost in corners:
        worst = max(worst, cost) if cost < np.inf else worst
    if worst < 0:
        return np.inf
    cap, right, up = worst + 0.6, x - i, y - j
    low = min(corners[0], cap) * (1 - right) + min(corners[1], cap) * right
    return low * (1 - up) + (min(corners[2], cap) * (1 - right) + min(corners[3], cap) * right) * up


_FAN = 24
_COS, _SIN = np.cos(np.arange(_FAN) * 2 * np.pi / _FAN), np.sin(np.arange(_FAN) * 2 * np.pi / _FAN)


@njit(cache=True)
def _descend(
    costs: np.ndarray, start: np.ndarray, goal: np.ndarray, step: float, steps: int
) -> tuple[np.ndarray, bool]:
    route, around = np.empty((steps + 1, 2)), np.empty(_FAN)
    x, y = route[0] = start
    for index in range(1, steps + 1):
        remaining = math.hypot(goal[0] - x, goal[1] - y)
        if remaining <= step:
            route[index] = goal
            return route[: index + 1], True
        heading = math.atan2(goal[1] - y, goal[0] - x)
        if remaining > 2.5:
            for probe in (1.0, 2.0, 3.0):
                for k in range(_FAN):
                    around[k] = _interpolate(costs, x + probe * _COS[k], y + probe * _SIN[k])
                best = np.argmin(around)
                if around[best] < np.inf:
                    break
            else:
                return route[:index], False
            before, after = around[best - 1], around[(best + 1) % _FAN]
            curvature = before + after - 2 * around[best]
            heading = (
                (best + ((before - after) / (2 * curvature) if 0 < curvature < np.inf else 0.0)) * 2 * math.pi / _FAN
            )
        x, y = x + step * math.cos(heading), y + step * math.sin(heading)
        route[index, 0], route[index, 1] = x, y
    return route, False
