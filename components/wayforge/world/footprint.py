"""Triangles seen from above: the walkability map of a mesh, and the heights that cast its shadows."""

import math

import numpy as np
from numba import njit
from scipy import ndimage

from wayforge.contracts.errors import InputError
from wayforge.world.walkability import MAX_CELLS, OCCUPIED, WALKABLE, Walkability

RESOLUTION = 0.05  # m
STEP_HEIGHT = 0.05  # m; rugs and thresholds below this are floor


def derive_walkability(triangles: np.ndarray, robot_height: float, resolution: float = RESOLUTION) -> Walkability:
    """A cell is walkable if it has floor at z = 0 and nothing between step height and the robot's top."""
    low, high = bounds(triangles)
    corner = np.floor(low[:2] / resolution - 1) * resolution
    columns, rows = np.ceil((high[:2] - corner) / resolution).astype(int) + 1
    if int(rows) * int(columns) > MAX_CELLS:
        size = " x ".join(f"{side:.0f}" for side in (high - low)[:2])
        raise InputError(f"it covers {size} m, and the limit is 400 x 400 m. Check its units, or crop it.")
    shape = (int(rows), int(columns))
    floor = np.isfinite(tops(triangles, corner, resolution, shape, -STEP_HEIGHT, STEP_HEIGHT))
    floor = ndimage.binary_erosion(floor)  # cells that the floor's edge only grazes
    blocked = np.isfinite(tops(triangles, corner, resolution, shape, STEP_HEIGHT, robot_height))
    cells = np.where(floor & ~blocked, WALKABLE, OCCUPIED).astype(np.uint8)
    return Walkability(cells, resolution, np.array([*corner, 0.0]))


def bounds(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest corner of triangles [T, 3, 3]."""
    axes = np.ascontiguousarray(triangles.reshape(-1, 3).T)
    return axes.min(1), axes.max(1)


@njit(cache=True)
def _clip(polygon: np.ndarray, count: int, axis: int, limit: float, side: float, out: np.ndarray) -> int:
    """Write to `out` the part of a polygon where side * (coordinate - limit) >= 0, and return its corner count."""
    kept = 0
    for this in range(count):
        following = this + 1 if this + 1 < count else 0
        here, there = side * (polygon[this, axis] - limit), side * (polygon[following, axis] - limit)
        if here >= 0:
            for k in range(3):
                out[kept, k] = polygon[this, k]
            kept += 1
        if here * there < 0:
            for k in range(3):
                out[kept, k] = polygon[this, k] + (polygon[following, k] - polygon[this, k]) * here / (here - there)
            kept += 1
    return kept


@njit(cache=True)
def _extent(polygon: np.ndarray, count: int, axis: int) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for corner in range(count):
        low, high = min(low, polygon[corner, axis]), max(high, polygon[corner, axis])
    return low, high


@njit(cache=True)
def tops(
    triangles: np.ndarray, corner: np.ndarray, resolution: float, shape: tuple[int, int], low: float, high: float
) -> np.ndarray:
    """For each cell, the top of all geometry that touches it between heights `low` and `high`; -inf where none does."""
    heights = np.full(shape, -np.inf, np.float32)
    slab, scratch, strip = np.empty((9, 3)), np.empty((9, 3)), np.empty((9, 3))
    for triangle in triangles:
        count = _clip(scratch, _clip(triangle, 3, 2, low, 1.0, scratch), 2, high, -1.0, slab)
        if count == 0:
            continue
        top = _extent(slab, count, 2)[1]
        south, north = _extent(slab, count, 1)
        first_row, last_row = math.floor((south - corner[1]) / resolution), math.floor((north - corner[1]) / resolution)
        for j in range(max(first_row, 0), min(last_row + 1, shape[0])):
            edge = corner[1] + j * resolution
            kept = _clip(slab, count, 1, edge - 1e-7, 1.0, scratch)
            kept = _clip(scratch, kept, 1, edge + resolution + 1e-7, -1.0, strip)
            if kept:
                west, east = _extent(strip, kept, 0)
                first, last = math.floor((west - corner[0]) / resolution), math.floor((east - corner[0]) / resolution)
                for i in range(max(first, 0), min(last + 1, shape[1])):
                    heights[j, i] = max(heights[j, i], top)
    return heights
