"""A scene as things that a body can hit: voxels, and boxes.

A box is seven numbers: its centre, its half-sizes, and its yaw.
"""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from wayforge.world.footprint import RESOLUTION, STEP_HEIGHT, tops

TOP = 1.5  # m: nothing above this is solid


@dataclass(frozen=True, eq=False)
class Voxels:
    """Cubes of `RESOLUTION` that some triangle touches, from step height up to `TOP`."""

    solid: np.ndarray
    """[layers, rows, columns] bool."""
    corner: np.ndarray
    """The world position of the first cube's lowest corner."""

    @classmethod
    def around(cls, triangles: np.ndarray, points: np.ndarray, margin: float) -> "Voxels":
        """Those within `margin` metres of the rectangle that holds `points` [N, 2]."""
        west, east = np.floor((points.min(0) - margin) / RESOLUTION) * RESOLUTION, points.max(0) + margin
        columns, rows = np.ceil((east - west) / RESOLUTION).astype(int).tolist()
        first, second, third = triangles.transpose(1, 0, 2)
        low, high = np.minimum(np.minimum(first, second), third), np.maximum(np.maximum(first, second), third)
        near = ((high[:, :2] >= west) & (low[:, :2] <= east)).all(1)
        triangles, low, high, layers = triangles[near], low[near, 2], high[near, 2], []
        for floor in np.arange(STEP_HEIGHT, TOP - RESOLUTION / 2, RESOLUTION):
            within = triangles[(high >= floor) & (low <= floor + RESOLUTION)]
            layers.append(np.isfinite(tops(within, west, RESOLUTION, (rows, columns), floor, floor + RESOLUTION)))
        return cls(np.array(layers), np.array([*west, STEP_HEIGHT]))

    def boxes(self) -> np.ndarray:
        """[N, 7]: few boxes that fill exactly the solid cubes."""
        spans = merged(self.solid.copy()) * RESOLUTION
        low, high = spans[:, :3], spans[:, 3:]
        return np.column_stack([self.corner + (low + high) / 2, (high - low) / 2, np.zeros(len(spans))])


@njit(cache=True)
def merged(left: np.ndarray) -> np.ndarray:
    """Grow each box upwards, then along x, then along y. Rows are its lowest and highest corners (x, y, z)."""
    layers, rows, columns = left.shape
    spans = []
    for k in range(layers):
        for j in range(rows):
            for i in range(columns):
                if not left[k, j, i]:
                    continue
                top, north, east = k + 1, j + 1, i + 1
                while top < layers and left[top, j, i]:
                    top += 1
                while east < columns and left[k:top, j, east].all():
                    east += 1
                while north < rows and left[k:top, north, i:east].all():
                    north += 1
                left[k:top, j:north, i:east] = False
                spans.append((i, j, k, east, north, top))
    return np.array(spans).reshape(-1, 6)


@njit(cache=True, fastmath=True)
def box_distance(boxes: np.ndarray, points: np.ndarray, cap: float) -> np.ndarray:
    """The signed distance from each point [N, 3] to the nearest box, at most `cap`."""
    nearest = np.full(len(points), cap)
    for box in boxes:
        cos, sin, reach = math.cos(box[6]), math.sin(box[6]), box[3] + box[4] + cap
        for index in range(len(points)):
            dx, dy = points[index, 0] - box[0], points[index, 1] - box[1]
            if abs(dx) < reach and abs(dy) < reach:
                x, y = abs(cos * dx + sin * dy) - box[3], abs(cos * dy - sin * dx) - box[4]
                z = abs(points[index, 2] - box[2]) - box[5]
                outside = math.sqrt(max(x, 0.0) ** 2 + max(y, 0.0) ** 2 + max(z, 0.0) ** 2)
                nearest[index] = min(nearest[index], outside + min(max(x, y, z), 0.0))
    return nearest


def plan_distance(boxes: np.ndarray, points: np.ndarray, cap: float) -> np.ndarray:
    """`box_distance` seen from above, for points [..., 2]."""
    columns, flat = boxes.copy(), points.reshape(-1, 2)
    columns[:, 5] = 100
    return box_distance(columns, np.column_stack([flat, np.zeros(len(flat))]), cap).reshape(points.shape[:-1])
