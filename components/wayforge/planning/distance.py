"""The 3-D distance field that motions are edited in (TANGO C.2, eq. 2)."""

import numpy as np
from scipy import ndimage

from wayforge.planning.route import Route
from wayforge.world.footprint import RESOLUTION
from wayforge.world.solids import Voxels, box_distance

CORRIDOR = 0.5  # m: w_corr
_REACH = 7  # voxels
FAR = (_REACH - 0.5) * RESOLUTION  # m; greater distances are reported as this


class DistanceField:
    """The building's voxels and the obstacles' exact boxes. Outside the route's corridor all is free."""

    def __init__(self, voxels: Voxels, boxes: np.ndarray, route: Route) -> None:
        self.boxes, self.route, self._corner = boxes, route, voxels.corner
        self._building = _to_cubes(voxels.solid)

    def distance(self, points: np.ndarray) -> np.ndarray:
        """Metres from points [..., 3] to the nearest solid, whether or not they are in the corridor."""
        flat = np.ascontiguousarray(points.reshape(-1, 3))
        cells = ((flat - self._corner) / RESOLUTION - 0.5).T[::-1]
        building = ndimage.map_coordinates(self._building, cells, order=1, mode="nearest")
        return np.minimum(building, box_distance(self.boxes, flat, FAR)).reshape(points.shape[:-1])

    def sample(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For points [N, 3]: the distance of eq. 2, and the unit direction [N, 3] in which it grows."""
        distance, away = self.distance(points), np.zeros_like(points)
        near = np.flatnonzero(distance < FAR - 1e-3)
        outside = self.route.locate(points[near, :2])[1] > CORRIDOR
        distance[near[outside]], near = FAR, near[~outside]
        probes = 0.01 * np.eye(3)
        slope = self.distance(points[near, None] + probes) - self.distance(points[near, None] - probes)
        away[near] = slope / np.maximum(np.linalg.norm(slope, axis=1, keepdims=True), 1e-9)
        return distance, away


def _to_cubes(solid: np.ndarray) -> np.ndarray:
    """The exact distance from each voxel's centre to the nearest solid cube, one axis at a time."""
    most = (2 * _REACH - 1) ** 2  # squared half-voxels
    squared = np.where(solid, np.int16(0), np.int16(most))
    for axis in range(3):
        before = np.moveaxis(squared.copy(), axis, 0)
        after = np.moveaxis(squared, axis, 0)
        for shift in range(1, _REACH):
            farther = before + np.int16((2 * shift - 1) ** 2)
            np.minimum(after[shift:], farther[:-shift], out=after[shift:])
            np.minimum(after[:-shift], farther[shift:], out=after[:-shift])
    return np.sqrt(squared, dtype=np.float32) * np.float32(RESOLUTION / 2)
