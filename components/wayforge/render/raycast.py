"""The nearest triangle along a ray. Numba compiles this one source for the CPU and for CUDA."""

from typing import Any

import numpy as np
from numba import njit
from numpy import float32

from wayforge.render.bvh import MAX_DEPTH, Bvh, build_bvh
from wayforge.render.shading import NEAR, Vector, shared
from wayforge.world.scene import Mesh

_FAR = 1e9


@shared
def _minus(a: Any, b: Any) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@shared
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@shared
def _dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@shared
def _inverse(component: Any) -> Any:
    return float32(1) / (component if abs(component) > float32(1e-12) else float32(1e-12))


@shared
def _entry(box: np.ndarray, origin: Vector, inverse: Vector) -> Any:
    """Where a ray enters a box; far away if it misses."""
    enter, leave = float32(0), float32(_FAR)
    for axis in range(3):
        middle, half = (box[axis] - origin[axis]) * inverse[axis], box[axis + 3] * abs(inverse[axis])
        enter, leave = max(enter, middle - half), min(leave, middle + half)
    return enter if enter <= leave else float32(_FAR)


@shared
def _hit(corners: np.ndarray, origin: Vector, ray: Vector, one_sided: bool) -> Any:
    """Moller-Trumbore."""
    a = corners[0], corners[1], corners[2]
    first, second = _minus((corners[3], corners[4], corners[5]), a), _minus((corners[6], corners[7], corners[8]), a)
    normal = _cross(ray, second)
    volume = _dot(first, normal)
    if abs(volume) < float32(1e-14) or (one_sided and volume < 0):
        return float32(_FAR)
    offset = _minus(origin, a)
    lever = _cross(offset, first)
    u, v, depth = _dot(offset, normal) / volume, _dot(ray, lever) / volume, _dot(second, lever) / volume
    inside = min(u, v, float32(1) - u - v) >= float32(-1e-6)
    return depth if inside and depth > float32(NEAR) else float32(_FAR)


@shared
def nearest_hit(bvh: Bvh, origin: Vector, ray: Vector, one_sided: bool, stack: np.ndarray) -> tuple[int, Any]:
    """The triangle, or -1, and the distance in lengths of `ray`."""
    inverse = _inverse(ray[0]), _inverse(ray[1]), _inverse(ray[2])
    triangle, depth = -1, float32(_FAR)
    stack[0], pending = 0, 1
    while pending:
        pending -= 1
        first, count = bvh.links[stack[pending], 0], bvh.links[stack[pending], 1]
        for index in range(first, first + count):
            distance = _hit(bvh.triangles[index], origin, ray, one_sided)
            if distance < depth:
                triangle, depth = index, distance
        if count == 0:
            entries = _entry(bvh.boxes[first], origin, inverse), _entry(bvh.boxes[first + 1], origin, inverse)
            farther = 1 if entries[1] > entries[0] else 0
            for child in (farther, 1 - farther):
                if entries[child] < depth:
                    stack[pending] = first + child
                    pending += 1
    return triangle, depth


@njit(cache=True)
def _cast_rays(bvh: Bvh, origins: np.ndarray, rays: np.ndarray, one_sided: bool) -> np.ndarray:
    """The distance [N] along each ray, in its own lengths; NaN where it meets nothing."""
    stack, depths = np.empty(MAX_DEPTH, np.int32), np.empty(len(rays))
    for n in range(len(rays)):
        origin, ray = (origins[n, 0], origins[n, 1], origins[n, 2]), (rays[n, 0], rays[n, 1], rays[n, 2])
        triangle, depth = nearest_hit(bvh, origin, ray, one_sided, stack)
        depths[n] = depth if triangle >= 0 else np.nan
    return depths


class RayCaster:
    """Depth along single rays, on the CPU."""

    def __init__(self, mesh: Mesh) -> None:
        self._origin, self._one_sided = mesh.triangles[0, 0].copy(), mesh.one_sided
        self._bvh, _ = build_bvh(mesh.triangles - self._origin)

    def cast(self, origins: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """The world points [N, 3] where rays first meet the mesh; NaN where they never do."""
        return origins + rays * _cast_rays(self._bvh, origins - self._origin, rays, self._one_sided)[:, None]
