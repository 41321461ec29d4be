"""3-D Gaussian splatting (Kerbl et al., 2023). Numba compiles this one source for the CPU and for CUDA.

A view is a row as in `shading`. A footprint is a splat in one view: its centre in pixels (0-1), the coefficients of
dx dx, dx dy and dy dy in its exponent (2-4), and its opacity (5).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int32, int64
from scipy.spatial.transform import Rotation

from wayforge.render.shading import Vector, shared
from wayforge.world.splats import Splats

NEAREST = 0.1  # m; nearer splats are not drawn
OPAQUE = 1 / 512  # a pixel that lets less light through is finished
INDEX_MASK = 2**32 - 1
_FAINTEST, _DENSEST = 1 / 255, 0.99
_BLUR = 0.3  # square pixels added to each variance, as in training
_OVERSCAN = 0.15  # of the image's size: beyond this margin the projection is no longer linearised afresh


class Gaussians(NamedTuple):
    spheres: np.ndarray
    """[N, 4] float32: the centre, and the radius beyond which nothing shows."""
    shapes: np.ndarray
    """[N, 14] float32: three axes, each one deviation long; colour (9-11); opacity; deviations to that radius."""


def pack_splats(splats: Splats, origin: np.ndarray) -> Gaussians:
    shown = splats.opacities > _FAINTEST
    scales, opacities = splats.scales[shown], splats.opacities[shown]
    axes = Rotation.from_quat(splats.rotations[shown], scalar_first=True).as_matrix().mT * scales[..., None]
    deviations = np.sqrt(2 * np.log(opacities / _FAINTEST))
    spheres = np.column_stack([splats.positions[shown] - origin, scales.max(1) * deviations])
    shapes = np.column_stack([axes.reshape(-1, 9), splats.colours[shown], opacities, deviations])
    return Gaussians(np.ascontiguousarray(spheres, float32), np.ascontiguousarray(shapes, float32))


@shared
def _turned(view: Any, x: Any, y: Any, z: Any) -> Vector:
    return (
        view[3] * x + view[4] * y + view[5] * z,
        view[6] * x + view[7] * y + view[8] * z,
        view[9] * x + view[10] * y + view[11] * z,
    )


@shared
def in_camera(spheres: Any, index: Any, view: Any) -> Vector:
    return _turned(view, spheres[index, 0] - view[0], spheres[index, 1] - view[1], spheres[index, 2] - view[2])


@shared
def _on_axis(offset: Any, nearness: Any, focal: Any, centre: Any, size: int) -> tuple[Any, Any]:
    """A point's pixel along one axis of the image, and the slope of the ray about which it is linearised."""
    pixel = offset * nearness * focal + centre
    held = min(max(pixel, float32(-_OVERSCAN) * float32(size)), float32(1 + _OVERSCAN) * float32(size))
    return pixel, (held - centre) / focal


@shared
def may_show(at: Vector, radius: Any, view: Any, width: int, height: int) -> bool:
    """A cheap test that keeps every splat whose footprint touches the image."""
    nearness = float32(1) / max(at[2], float32(NEAREST))
    u, across = _on_axis(at[0], nearness, view[12], view[13], width)
    v, down = _on_axis(at[1], nearness, view[12], view[14], height)
    reach = radius * nearness * view[12] * (float32(1) + max(abs(across), abs(down))) + float32(2)
    inside = (u > -reach) & (u < float32(width) + reach) & (v > -reach) & (v < float32(height) + reach)
    return inside & (at[2] > float32(NEAREST))


@shared
def sort_key(depth: Any, index: Any) -> Any:
    """Ascends from front to back, since the bits of positive floats sort as the floats do."""
    return int64(float32(depth).view(int32)) << 32 | int64(index)


@shared
def project(at: Vector, shapes: Any, index: Any, view: Any, width: int, height: int) -> tuple:
    """The footprint, by eq. 5, and the pixels that it can touch: (first, past the last) for columns and for rows."""
    nearness = float32(1) / at[2]
    u, across = _on_axis(at[0], nearness, view[12], view[13], width)
    v, down = _on_axis(at[1], nearness, view[12], view[14], height)
    zoom, xx, xy, yy = view[12] * nearness, float32(_BLUR), float32(0), float32(_BLUR)
    for axis in range(3):
        x, y, z = _turned(view, shapes[index, 3 * axis], shapes[index, 3 * axis + 1], shapes[index, 3 * axis + 2])
        right, below = zoom * (x - across * z), zoom * (y - down * z)
        xx, xy, yy = xx + right * right, xy + right * below, yy + below * below
    # Rounding can cancel a long thin splat's determinant, which the blur bounds from below.
    half = float32(0.5) / max(xx * yy - xy * xy, float32(_BLUR) * (xx + yy - float32(_BLUR)))
    wide, tall = shapes[index, 13] * float32(math.sqrt(xx)), shapes[index, 13] * float32(math.sqrt(yy))
    footprint = u, v, -yy * half, float32(2) * xy * half, -xx * half, shapes[index, 12]
    return footprint, _span(u, wide, width), _span(v, tall, height)


@shared
def _span(centre: Any, reach: Any, size: int) -> tuple[Any, Any]:
    first, last = centre - reach + float32(0.5), centre + reach + float32(0.5)
    return int32(min(max(first, float32(0)), float32(size))), int32(min(max(last, float32(0)), float32(size)))


@shared
def _exp(power: Any) -> Any:
    """Within 0.0001 for powers up to 0. Unlike a library call, it vectorises."""
    x = min(max(power, float32(-8)), float32(0)) * float32(1 / 8)
    root = float32(1) + x * (float32(1) + x * (float32(1 / 2) + x * (float32(1 / 6) + x * float32(1 / 26))))
    root *= root
    root *= root
    return root * root


@shared
def coverage(footprint: Any, x: Any, y: Any) -> Any:
    """The alpha of eq. 3 at the point (x, y) of the image."""
    dx, dy = x - footprint[0], y - footprint[1]
    alpha = footprint[5] * _exp(dx * (footprint[2] * dx + footprint[3] * dy) + footprint[4] * dy * dy)
    return min(alpha, float32(_DENSEST)) if alpha >= float32(_FAINTEST) else float32(0)


@shared
def exposed(light: Any, gain: Any) -> Any:
    return np.uint8(min(light * gain * float32(255) + float32(0.5), float32(255)))
