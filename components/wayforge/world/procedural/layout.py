"""Floor plans: a rectangle cut into rooms and corridors, and the doors that join them."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from wayforge.world.procedural.builder import Rect


class Style(NamedTuple):
    """Ranges that a kind of building is drawn from, in metres."""

    length: tuple[float, float]
    breadth: tuple[float, float]
    room_area: tuple[float, float]
    narrowest: float
    corridor: tuple[float, float]
    corridor_above: float
    """Spaces of more square metres than this are usually split by a corridor."""
    door: tuple[float, float]
    archways: float
    """The share of connections that are wide openings."""
    loops: float
    """The chance of a door between neighbours that are already connected."""
    ceiling: tuple[float, float]


STYLES = {
    "home": Style((11, 18), (8, 13), (14, 48), 2.6, (1.3, 1.8), 130, (0.85, 1.1), 0.25, 0.1, (2.4, 2.9)),
    "office": Style((16, 24), (11, 17), (22, 90), 3.0, (1.6, 2.4), 150, (0.9, 1.2), 0.2, 0.08, (2.6, 3.2)),
    "warehouse": Style((16, 28), (12, 20), (150, 600), 5.0, (2.0, 3.0), 1000, (1.2, 2.5), 0.5, 0.7, (3.5, 6.0)),
}


class Space(NamedTuple):
    rect: Rect
    corridor: bool


class Door(NamedTuple):
    axis: int
    """The axis that passes through the door: 0 for x, 1 for y."""
    at: float
    low: float
    high: float
    spaces: tuple[int, int]

    @property
    def width(self) -> float:
        return self.high - self.low


def floor_plan(style: Style, rng: np.random.Generator) -> tuple[list[Space], list[Door]]:
    spaces = _split((0.0, 0.0, rng.uniform(*style.length), rng.uniform(*style.breadth)), style, rng, None)
    return spaces, _connect(spaces, style, rng)


def _split(rect: Rect, style: Style, rng: np.random.Generator, corridor_axis: int | None) -> list[Space]:
    size = rect[2] - rect[0], rect[3] - rect[1]
    area, axis, gap = size[0] * size[1], int(size[1] > size[0]), 0.0
    if area > style.corridor_above and rng.random() < 0.7:
        # The first corridor runs the length of the building, and the next branches off it.
        axis = corridor_axis = 1 - (axis if corridor_axis is None else corridor_axis)
        gap = rng.uniform(*style.corridor)
    slack = size[axis] - gap - 2 * style.narrowest
    if area < rng.uniform(*style.room_area) or slack < 0:
        return [Space(rect, False)]
    cut = rect[axis] + style.narrowest + slack * rng.beta(2, 2)

    def between(low: float, high: float) -> Rect:
        return (low, rect[1], high, rect[3]) if axis == 0 else (rect[0], low, rect[2], high)

    spaces = [Space(between(cut, cut + gap), True)] if gap else []
    for part in (between(rect[axis], cut), between(cut + gap, rect[axis + 2])):
        spaces += _split(part, style, rng, corridor_axis)
    return spaces


def _connect(spaces: list[Space], style: Style, rng: np.random.Generator) -> list[Door]:
    """A spanning tree that prefers corridors, and some loops."""
    walls = []
    for pair in combinations(range(len(spaces)), 2):
        one, other = (spaces[index].rect for index in pair)
        for axis in (0, 1):
            low, high = max(one[1 - axis], other[1 - axis]), min(one[3 - axis], other[3 - axis])
            at = max(one[axis], other[axis])
            if abs(at - min(one[axis + 2], other[axis + 2])) < 1e-6 and high - low > 1.25:
                corridors = sum(spaces[index].corridor for index in pair)
                walls.append((rng.random() - corridors, corridors, Door(axis, at, low + 0.15, high - 0.15, pair)))
    joined, doors = DisjointSet(range(len(spaces))), []
    for _, corridors, wall in sorted(walls):
        if joined.merge(*wall.spaces) or corridors or rng.random() < style.loops:
            wide = corridors == 2 or rng.random() < style.archways
            width = min(rng.uniform(1.4, 3.0) if wide else rng.uniform(*style.door), wall.width)
            low = wall.low + rng.random() * (wall.width - width)
            doors.append(wall._replace(low=low, high=low + width))
    return doors
