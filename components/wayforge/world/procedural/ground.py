"""The plan of a street or a park: what each half-metre of ground is for."""

from enum import IntEnum
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

CELL = 0.5  # m
Cells = tuple[int, int, int, int]
"""x0, y0, x1 and y1."""


class Use(IntEnum):
    SIDEWALK, PLAZA, PATH, STRIPE, GAP, LANE, LAWN, WORKS, POND, BUILT = range(10)


BARRED = Use.LANE, Use.LAWN, Use.WORKS, Use.POND


class Plan(NamedTuple):
    uses: np.ndarray
    """[x, y]."""
    lots: list[Cells]
    """Those that are built on."""
    crossings: list[tuple[Cells, int]]
    """Each with the axis that it is crossed along."""
    roads: list[tuple[int, int, int]]
    """The axis that each is crossed along, and its two kerbs."""


def _at(cells: Cells) -> tuple[slice, slice]:
    return slice(max(cells[0], 0), cells[2]), slice(max(cells[1], 0), cells[3])


def _band(axis: int, across: tuple[int, int], along: tuple[int, int]) -> Cells:
    return (across[0], along[0], across[1], along[1]) if axis == 0 else (along[0], across[0], along[1], across[1])


def street_plan(rng: np.random.Generator) -> Plan:
    """Two streets each way. One is for people alone, and each of the others may be."""
    walk, widths = int(rng.integers(5, 9)), rng.integers(10, 15, (2, 2))
    quiet = rng.random((2, 2)) < 0.15
    quiet.flat[rng.integers(4)] = True
    widths[quiet] = rng.integers(18, 25, quiet.sum()) - 2 * walk
    blocks = rng.integers((20, 30, 20), (32, 46, 32), (2, 3)) + walk * np.array([1, 2, 1])
    edges = [np.cumsum([0, own[0], wide[0], own[1], wide[1], own[2]]) for own, wide in zip(blocks, widths, strict=True)]
    plan = Plan(np.full((edges[0][-1], edges[1][-1]), Use.SIDEWALK, np.uint8), [], [], [])
    for axis, street in sorted(np.ndindex(2, 2), key=lambda own: not quiet[own]):
        kerbs, whole = tuple(edges[axis][1 + 2 * street :][:2]), (0, edges[1 - axis][-1])
        if quiet[axis, street]:
            plan.uses[_at(_band(axis, (kerbs[0] - walk, kerbs[1] + walk), whole))] = Use.PLAZA
        else:
            plan.uses[_at(_band(axis, kerbs, whole))] = Use.LANE
            plan.roads.append((axis, *kerbs))
    for axis, *ends in plan.roads:
        for street in range(2):
            near, far = edges[1 - axis][1 + 2 * street :][:2]
            middle = (near + far) // 2
            spans = [(middle - 4, middle + 4)] if quiet[1 - axis, street] else [(near - 5, near), (far, far + 5)]
            for span in spans:
                _zebra(plan, _band(axis, (ends[0], ends[1]), span), axis)
    for i, j in np.ndindex(3, 3):
        (x0, x1), (y0, y1) = edges[0][2 * i :][:2], edges[1][2 * j :][:2]
        lot = x0 + walk * (i > 0), y0 + walk * (j > 0), x1 - walk * (i < 2), y1 - walk * (j < 2)
        if rng.random() < 0.22 and not (quiet[0, max(i - 1, 0) : i + 1].any() or quiet[1, max(j - 1, 0) : j + 1].any()):
            _lawn(plan.uses[_at(lot)], rng, 1)
        else:
            plan.uses[_at(lot)] = Use.BUILT
            plan.lots.append(lot)
    _dig(plan.uses, rng)
    return plan


def park_plan(rng: np.random.Generator) -> Plan:
    uses: np.ndarray = np.full(rng.integers(90, 120, 2), Use.SIDEWALK, np.uint8)
    _lawn(uses[5:-5, 5:-5], rng, 2)
    depth = ndimage.distance_transform_edt(uses == Use.LAWN)
    x, y = np.ogrid[: uses.shape[0], : uses.shape[1]]
    pond = divmod(depth.argmax(), uses.shape[1])
    uses[np.hypot(x - pond[0], y - pond[1]) < (depth.max() - 2) * rng.uniform(0, 1)] = Use.POND
    _dig(uses, rng)
    return Plan(uses, [], [], [])


def _zebra(plan: Plan, cells: Cells, axis: int) -> None:
    painted = np.moveaxis(plan.uses[_at(cells)], axis, 0)
    painted[::2], painted[1::2] = Use.STRIPE, Use.GAP
    plan.crossings.append((cells, axis))


def _lawn(uses: np.ndarray, rng: np.random.Generator, paths: int) -> None:
    """Grass, with that many paths each way. They meet at squares, and may jog there."""
    uses[:] = Use.LAWN
    stops = [
        [0, *((np.arange(paths) + rng.uniform(0.75, 1.25, paths)) * side / (paths + 1)).astype(int), side]
        for side in uses.shape
    ]
    for axis in range(2):
        for at, span in product(stops[axis][1:-1], pairwise(stops[1 - axis])):
            if rng.random() < 0.8:
                half, middle = int(rng.integers(2, 4)), at + int(rng.integers(-2, 3))
                uses[_at(_band(axis, (middle - half, middle + half), span))] = Use.PATH
    for x, y in product(stops[0][1:-1], stops[1][1:-1]):
        half = int(rng.integers(5, 8))
        uses[_at((x - half, y - half, x + half, y + half))] = Use.PATH


def _dig(uses: np.ndarray, rng: np.random.Generator) -> None:
    """Works, each of which leaves at least 1.5 m to pass by."""
    for _ in range(rng.integers(2, 6)):
        size = rng.integers(3, 7, 2)
        roomy = ndimage.minimum_filter(uses <= Use.PATH, size + 4, mode="constant")
        spots = np.argwhere(roomy & ndimage.minimum_filter(uses <= Use.PATH, size + 7, mode="constant"))
        if len(spots):
            corner = rng.choice(spots) - size // 2
            uses[_at((*corner, *(corner + size)))] = Use.WORKS
