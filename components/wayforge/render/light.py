"""Bakes a scene's lamps and their shadows into a light map, seen from above."""

import math

import numpy as np
from numba import njit
from scipy import ndimage

from wayforge.world.footprint import STEP_HEIGHT, tops
from wayforge.world.scene import Lighting

UPPER = 1.3  # m: the height of the second layer
_LAMP_HEIGHT, _REACH, _SPACING = 2.4, 5.0, 4.5


def bake_light(
    triangles: np.ndarray, corner: np.ndarray, size: np.ndarray, lighting: Lighting
) -> tuple[np.ndarray, float]:
    """Brightness [rows, columns, 2] on the floor and at `UPPER`, over `size` metres from `corner`; and its cell."""
    cell = max(0.1, float(size.max()) / 768)
    shape = (int(size[1] / cell) + 2, int(size[0] / cell) + 2)
    heights = tops(triangles, corner, cell, shape, STEP_HEIGHT, 2.0)
    if lighting.lamps:
        lamps = np.array(lighting.lamps) - [*corner, 0]
    else:
        spacing = max(_SPACING, 4 * cell)
        x, y = np.meshgrid(*(np.arange(min(spacing, side) / 2, side, spacing) for side in size))
        lamps = np.column_stack([x.ravel(), y.ravel(), np.full(x.size, 0.4)])
    direct = ndimage.gaussian_filter(_direct(heights, lamps, cell), (1, 1, 0))
    crowding = ndimage.gaussian_filter(np.isfinite(heights).astype(np.float32), 0.18 / cell)
    return direct + lighting.ambient * (1 - crowding[..., None] * np.array([0.4, 0.1])), cell


@njit(cache=True, fastmath={"contract", "reassoc", "arcp"})
def _direct(heights: np.ndarray, lamps: np.ndarray, cell: float) -> np.ndarray:
    """Sweeps rays outwards from each lamp, carrying the slope of the shadow that they have met so far."""
    rows, columns = heights.shape
    light = np.zeros((rows, columns, 2), np.float32)
    last_lamp = np.full((rows, columns), -1)
    steps = int(_REACH / cell * 1.5) + 1
    for index, (x, y, power) in enumerate(lamps):
        for ray in range(6 * steps):
            dx, dy = math.cos(ray * math.pi / (3 * steps)), math.sin(ray * math.pi / (3 * steps))
            steepest = 1e9
            for step in range(1, steps):
                distance = step * _REACH / steps
                i, j = int((x + dx * distance) / cell), int((y + dy * distance) / cell)
                if not (0 <= i < columns and 0 <= j < rows) or heights[j, i] > 1.95:
                    break
                if heights[j, i] > 0:
                    steepest = min(steepest, (_LAMP_HEIGHT - heights[j, i]) / distance)
                if last_lamp[j, i] != index:
                    last_lamp[j, i] = index
                    brightness = power * (1 - (distance / _REACH) ** 2) / (1 + distance**2 / 8)
                    light[j, i, 0] += brightness * (steepest * distance > _LAMP_HEIGHT)
                    light[j, i, 1] += brightness * (steepest * distance > _LAMP_HEIGHT - UPPER)
    return light
