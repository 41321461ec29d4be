"""The colour of a pixel. Numba compiles this one source for the CPU and for CUDA.

Shading is `locate`, `fetch`, `bilinear` and `blend`. They are apart so that the CPU can vectorise all but `fetch`.

A view is a float32 row: position (0-2); right, down and forward axes (3-11); focal length, cx and cy (12-14);
gain (15-17).
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy import float32, int32, int64, uint32, uint64

from wayforge.render.surfaces import LANE, LEVELS, LIGHT_UNIT, SUBTEXELS, Surfaces

NEAR = 0.02  # m
_LANE_MASK = (1 << LANE) - 1
_UNIT = 1 / (SUBTEXELS**4 * LIGHT_UNIT)
_STANDOFF = 0.15  # m in front of a face at which its light is read, clear of the wall's own shadow
Vector = tuple[Any, Any, Any]
shared = register_jitable(fastmath=True, error_model="numpy", _nrt=False, forceinline=True)


@shared
def pixel_ray(view: Any, x: int, y: int) -> Vector:
    """The world direction through a pixel's centre, of unit depth."""
    across = (float32(x) + float32(0.5) - view[13]) / view[12]
    down = (float32(y) + float32(0.5) - view[14]) / view[12]
    return (
        across * view[3] + (down * view[6] + view[9]),
        across * view[4] + (down * view[7] + view[10]),
        across * view[5] + (down * view[8] + view[11]),
    )


@shared
def face_in_view(surfaces: Surfaces, triangle: int, view: np.ndarray) -> tuple:
    """All about a triangle that stays the same from pixel to pixel. Triangle -1 is the sky."""
    face, sheet, scale = surfaces.faces[triangle], surfaces.sheets[triangle], surfaces.light[0]
    height = face[8] * view[0] + face[9] * view[1] + face[10] * view[2] + face[11]
    standoff = (float32(_STANDOFF) if height > 0 else float32(-_STANDOFF)) * scale
    return (
        (face[0], face[1], face[2], face[3]),
        (face[4], face[5], face[6], face[7]),
        (face[8] * standoff - float32(SUBTEXELS / 2), face[9] * standoff - float32(SUBTEXELS / 2)),
        face[15] / (view[12] * view[12] * (abs(height) + float32(1e-4))),
        (sheet[0], sheet[1]),
    )


@shared
def tint_in_view(surfaces: Surfaces, triangle: int, view: np.ndarray) -> Vector:
    face, unit = surfaces.faces[triangle], float32(_UNIT)
    return face[12] * view[15] * unit, face[13] * view[16] * unit, face[14] * view[17] * unit


@shared
def _mip_level(footprint: Any, side: Any) -> Any:
    """The level at which a pixel that covers `footprint` texels covers about one."""
    level, footprint = int32(0), min(footprint, float32(side) * float32(side))
    for power in range(LEVELS - 1):
        level = int32(level + int32(footprint > float32(2 << 2 * power)))
    return level


@shared
def _tap(start: Any, stride: Any, x: Any, y: Any) -> tuple[Any, Any]:
    """A bilinear lookup at subtexel (x, y): its first texel, and its two weights in one integer."""
    return int32(start + int32(int32(y >> 6) * stride) + (x >> 6)), int32((x & 63) | (y & 63) << 6)


@shared
def locate(light: tuple, face: tuple, eye: Vector, ray: Vector, depth: Any) -> tuple:
    """Where `ray` meets a face at `depth`: its texture tap, its light-map tap, and its share of the upper light."""
    u, v, standoff, texel_density, (start, side) = face
    x, y, z = eye[0] + ray[0] * depth, eye[1] + ray[1] * depth, eye[2] + ray[2] * depth
    level = _mip_level(texel_density * depth * depth * depth, side)
    mask = int32(int32(side >> level) * SUBTEXELS - 1)
    column = int32(int32(int32(u[0] * x + u[1] * y + u[2] * z + u[3]) >> level) - SUBTEXELS // 2) & mask
    row = int32(int32(int32(v[0] * x + v[1] * y + v[2] * z + v[3]) >> level) - SUBTEXELS // 2) & mask
    first_row = int32(2 * side - int32(2 * side >> level) + level)
    east = int32(min(max(x * light[0] + standoff[0], float32(0)), light[2]))
    north = int32(min(max(y * light[0] + standoff[1], float32(0)), light[3]))
    return (
        _tap(int32(start + first_row * (side + 1)), int32(side + 1), int32(column), int32(row)),
        _tap(int32(0), int32(light[1]), east, north),
        min(abs(z) * float32(2.5), float32(1)),
    )


@shared
def fetch(texels: np.ndarray, at: Any, stride: Any) -> tuple:
    """The four texels of a tap."""
    here, under = uint64(uint32(at)), uint64(uint32(at + stride))
    return texels[here], texels[here + uint64(1)], texels[under], texels[under + uint64(1)]


@shared
def bilinear(corners: tuple, weights: Any) -> Any:
    """All three channels at once, scaled by SUBTEXELS squared."""
    right, below = int64(weights & 63), int64(weights >> 6)
    top = (corners[0] << 6) + (corners[1] - corners[0]) * right
    bottom = (corners[2] << 6) + (corners[3] - corners[2]) * right
    return (top << 6) + (bottom - top) * below


@shared
def _channel(packed: Any, lane: int) -> Any:
    return float32(int32((packed >> (lane * LANE)) & _LANE_MASK))


@shared
def blend(texel: Any, layers: Any, lift: Any, tint: Vector) -> Vector:
    """Red, green and blue, 0 to 255, from the two lookups."""
    brightness = _channel(layers, 0) + (_channel(layers, 1) - _channel(layers, 0)) * lift
    return (
        min(_channel(texel, 0) * brightness * tint[0], float32(255)),
        min(_channel(texel, 1) * brightness * tint[1], float32(255)),
        min(_channel(texel, 2) * brightness * tint[2], float32(255)),
    )
