"""Where a robot may stand. Blocked cells are solid squares, and distances to them are exact."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from scipy import ndimage

from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import to_body, to_world

WALKABLE, PROHIBITED, OCCUPIED = 0, 1, 2
CLEARANCE_CAP = 1.6  # m; greater clearances are reported as this
MAX_CELLS = 64_000_000


@dataclass(frozen=True, eq=False)
class Walkability:
    """A grid of WALKABLE, PROHIBITED and OCCUPIED. Everything beyond its edge is blocked."""

    cells: np.ndarray
    """[rows, columns] uint8; rows run along the grid's y."""
    resolution: float
    origin: np.ndarray
    """The world pose (x, y, yaw) of the first cell's outer corner."""

    def to_grid(self, points: np.ndarray) -> np.ndarray:
        """World points in cell units: cell [j, i] spans i..i+1 and j..j+1."""
        return to_body(self.origin, np.asarray(points)) / self.resolution

    def to_world(self, points: np.ndarray) -> np.ndarray:
        return to_world(self.origin, points * self.resolution)

    @cached_property
    def room(self) -> np.ndarray:
        """[rows, columns]: the distance from each cell's centre to the nearest blocked square, in cells."""
        return _distance_to_squares(self.cells != WALKABLE, max(CLEARANCE_CAP / self.resolution, 2.0))

    def refined(self) -> "Walkability":
        """The same obstacles in cells of at most 10 cm, which is the least detail that an expert can steer by."""
        factor = math.ceil(self.resolution / 0.1 - 1e-6)
        if factor <= 1:
            return self
        if self.cells.size * factor**2 > MAX_CELLS:
            raise InputError("the map is over 800 x 800 m, too large to simulate in. Check its resolution, or crop it.")
        return Walkability(self.cells.repeat(factor, 0).repeat(factor, 1), self.resolution / factor, self.origin)

    def under(self, mask: "Walkability") -> np.ndarray:
        """[rows, columns]: whether each cell's centre lies in a cell of `mask` that is not walkable."""
        first, *steps = mask.to_grid(self.to_world(np.array([(0.5, 0.5), (0.5, 1.5), (1.5, 0.5)])))[:, ::-1]
        marked = (mask.cells != WALKABLE).view(np.uint8)
        matrix = np.transpose(steps - first)
        return (
            ndimage.affine_transform(marked, matrix, first - 0.5, self.cells.shape, order=0, mode="grid-constant") > 0
        )

    @cached_property
    def solid(self) -> "Walkability":
        """What a robot can hit: the same, with prohibited ground open."""
        if not (self.cells == PROHIBITED).any():
            return self
        return Walkability(self.cells & OCCUPIED, self.resolution, self.origin)

    def clearance(self, points: np.ndarray) -> np.ndarray:
        """Metres from the cell of each point [N, 2] to blocked ground; 0 on it."""
        return _room_at(self.room, self.to_grid(points)) * self.resolution

    def sweeps_clear(self, start: np.ndarray, end: np.ndarray, radius: float) -> bool:
        """Whether a disc can slide from `start` to `end` without touching blocked ground."""
        (x0, y0), (x1, y1) = self.to_grid(np.array([start[:2], end[:2]]))
        return segment_clear(self.room, x0, y0, x1, y1, radius / self.resolution)

    def ranges(self, position: np.ndarray, directions: np.ndarray, limit: float) -> np.ndarray:
        """Metres of walkable ground from `position` along each world direction (radians), at most `limit`."""
        x, y = self.to_grid(position)
        return _ranges(self.room, x, y, directions - self.origin[2], limit / self.resolution) * self.resolution

    def main_space(self, radius: float) -> np.ndarray:
        """Mask of where a disc's centre can be, less pockets under a third of the largest connected space."""
        labels, sizes = self._spaces(radius)
        return (sizes > sizes.max() / 3)[labels]

    def largest_space(self, radius: float) -> float:
        """Square metres of the largest connected space that a disc's centre can roam."""
        return float(self._spaces(radius)[1].max()) * self.resolution**2

    def _spaces(self, radius: float) -> tuple[np.ndarray, np.ndarray]:
        labels, _ = ndimage.label(self.room * self.resolution > radius)
        sizes = np.bincount(labels.ravel())
        sizes[0] = 0
        return labels, sizes


@njit(cache=True)
def _distance_to_squares(blocked: np.ndarray, cap: float) -> np.ndarray:
    rows, columns = blocked.shape
    reach = int(cap) + 2
    upright = np.zeros((rows + 2, columns), np.float32)
    for j in range(rows):
        for i in range(columns):
            upright[j + 1, i] = 0 if blocked[j, i] else upright[j, i] + 1
    room = np.empty((rows, columns), np.float32)
    squared = np.zeros(columns + 2 * reach, np.float32)
    best = np.empty(columns, np.float32)
    for j in range(rows, 0, -1):
        for i in range(columns):
            upright[j, i] = min(upright[j, i], upright[j + 1, i] + 1)
            squared[i + reach] = max(upright[j, i] - 0.5, 0.0) ** 2
        best[:] = cap * cap
        for shift in range(-reach, reach + 1):
            across = np.float32(max(abs(shift) - 0.5, 0.0) ** 2)
            shifted = squared[reach + shift :]
            for i in range(columns):
                best[i] = min(best[i], shifted[i] + across)
        room[j - 1] = np.sqrt(best)
    return room


@njit(cache=True, inline="always")
def room_at(room: np.ndarray, x: float, y: float) -> float:
    """`room` of the cell that holds a grid point; 0 off the map."""
    return room[int(y), int(x)] if 0 <= x < room.shape[1] and 0 <= y < room.shape[0] else 0.0


@njit(cache=True)
def _room_at(room: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.array([float(room_at(room, point[0], point[1])) for point in points])


@njit(cache=True)
def _touches_square(x: float, y: float, dx: float, dy: float, radius: float) -> bool:
    """Whether a disc that moves from (x, y) by (dx, dy) touches the unit square centred on the origin."""
    overlaps = abs(x + dx / 2) <= 0.5 + abs(dx) / 2 and abs(y + dy / 2) <= 0.5 + abs(dy) / 2
    if overlaps and abs(x * dy - y * dx) <= (abs(dx) + abs(dy)) / 2:
        return True
    for end_x, end_y in ((x, y), (x + dx, y + dy)):
        if max(abs(end_x) - 0.5, 0.0) ** 2 + max(abs(end_y) - 0.5, 0.0) ** 2 < radius**2:
            return True
    for corner_x in (-0.5 - x, 0.5 - x):
        for corner_y in (-0.5 - y, 0.5 - y):
            along = min(max((corner_x * dx + corner_y * dy) / max(dx * dx + dy * dy, 1e-18), 0.0), 1.0)
            if (along * dx - corner_x) ** 2 + (along * dy - corner_y) ** 2 < radius**2:
                return True
    return False


@njit(cache=True)
def segment_clear(room: np.ndarray, x0: float, y0: float, x1: float, y1: float, radius: float) -> bool:
    """The exact swept-disc test, in cell units. It strides through open space and tests squares only near them."""
    radius = max(radius, 1e-6)
    length = math.hypot(x1 - x0, y1 - y0)
    travelled = 0.0
    while True:
        share = min(travelled / max(length, 1e-12), 1.0)
        x, y = x0 + share * (x1 - x0), y0 + share * (y1 - y0)
        here = room_at(room, x, y)
        if here == 0:
            return False
        slack = here - 0.7072 - radius
        if slack < 0.5:
            slack = 1.0
            reach = int(radius) + 2
            for j in range(int(y) - reach, int(y) + reach + 1):
                for i in range(int(x) - reach, int(x) + reach + 1):
                    if room_at(room, i, j) == 0 and _touches_square(
                        x0 - i - 0.5, y0 - j - 0.5, x1 - x0, y1 - y0, radius
                    ):
                        return False
        travelled += slack
        if travelled >= length:
            return True


@njit(cache=True)
def _ranges(room: np.ndarray, x: float, y: float, directions: np.ndarray, limit: float) -> np.ndarray:
    ranges = np.zeros(len(directions))
    for ray, direction in enumerate(directions):
        dx, dy = math.cos(direction), math.sin(direction)
        while ranges[ray] < limit:
            here = room_at(room, x + ranges[ray] * dx, y + ranges[ray] * dy)
            if here == 0:
                break
            ranges[ray] += max(here - 0.7072, 0.25)
    return np.minimum(ranges, limit)
