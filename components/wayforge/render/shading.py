"""The colour of a pixel. Numba compiles this one source for the CPU and for CUDA.

Shading is `locate`, `fetch` and `blend`. They are apart so that the CPU can vectorise all but `fetch`.

A view is a float32 row: position (0-2); right, down and forward axes (3-11); focal length, cx and cy (12-14);
gain (15-17).
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy import float32, int32, uint32, uint64

from wayforge.render.surfaces import LIGHT_UNIT, SUBTEXELS, Surfaces

NEAR = 0.02  # m
_EVEN_BYTES = 0x00FF00FF
_UNIT = 1 / (SUBTEXELS**2 * LIGHT_UNIT)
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
def _mip_scale(footprint: Any, side: Any) -> Any:
    """The power of a half that shrinks a texture until a pixel, which covers `footprint` texels, covers about one."""
    exponent = int32(float32(min(max(footprint, float32(1)), side * side)).view(int32) >> 23)
    return int32(int32(190 - int32(exponent >> 1)) << 23).view(float32)  # 127 - (exponent - 126) // 2


@shared
def _tap(start: Any, stride: Any, x: Any, y: Any) -> tuple[Any, Any]:
    """A bilinear lookup at subtexel (x, y): its first texel, and its two weights in one integer."""
    return int32(start + int32(int32(y >> 6) * stride) + (x >> 6)), int32((x & 63) | (y & 63) << 6)


@shared
def locate(light: tuple, face: tuple, eye: Vector, ray: Vector, depth: Any) -> tuple:
    """Where `ray` meets a face at `depth`: its texture tap, its light-map tap, and its share of the upper light."""
    u, v, standoff, texel_density, (start, side) = face
    x, y, z = eye[0] + ray[0] * depth, eye[1] + ray[1] * depth, eye[2] + ray[2] * depth
    scale = _mip_scale(texel_density * depth * depth * depth, float32(side))
    shrunk = int32(float32(side) * scale)
    mask, first_row = int32(shrunk * SUBTEXELS - 1), int32(2 * int32(side - shrunk))
    column = int32(int32((u[0] * x + u[1] * y + u[2] * z + u[3]) * scale) - SUBTEXELS // 2) & mask
    row = int32(int32((v[0] * x + v[1] * y + v[2] * z + v[3]) * scale) - SUBTEXELS // 2) & mask
    east = int32(min(max(x * light[0] + standoff[0], float32(0)), light[2]))
    north = int32(min(max(y * light[0] + standoff[1], float32(0)), light[3]))
    return (
        _tap(start, int32(side + 1), int32(column), int32(row + first_row * SUBTEXELS)),
        _tap(int32(0), int32(light[1]), east, north),
        min(abs(z) * float32(2.5), float32(1)),
    )


@shared
def fetch(texels: np.ndarray, texel: Any, lamp: Any) -> tuple:
    """The texture tap's left and right texels, and the light map's one."""
    left = uint64(uint32(texel))
    return texels[left], texels[left + uint64(1)], texels[uint64(uint32(lamp))]


@shared
def _down(upper: Any, lower: Any, weights: Any) -> tuple[Any, Any]:
    """Between two rows, for bytes 0 and 2 of their words at once; scaled by SUBTEXELS."""
    upper, lower = int32(upper & _EVEN_BYTES), int32(lower & _EVEN_BYTES)
    both = int32(int32(upper << 6) + int32(int32(lower - upper) * int32(weights >> 6)))
    return float32(int32(both & 0xFFFF)), float32(int32(both >> 16))


@shared
def _across(left: Any, right: Any, weights: Any) -> Any:
    return left + (right - left) * (float32(int32(weights & 63)) * float32(1 / SUBTEXELS))


@shared
def _greens(left: Any, right: Any) -> Any:
    return int32(int32(left >> 8) & 0xFF | int32(right << 8) & 0xFF0000)


@shared
def blend(left: tuple, right: tuple, lamp: tuple, weights: Any, lamp_weights: Any, lift: Any, tint: Vector) -> Vector:
    """Red, green and blue, 0 to 255, from the two bilinear lookups. Each texel comes as its two int32 halves."""
    first, second = _down(left[0], left[1], weights), _down(right[0], right[1], weights)
    green = _down(_greens(left[0], right[0]), _greens(left[1], right[1]), weights)
    low, high = _down(lamp[0], lamp[1], lamp_weights), _down(int32(lamp[0] >> 8), int32(lamp[1] >> 8), lamp_weights)
    brightness = _across(low[0] + (high[0] - low[0]) * lift, low[1] + (high[1] - low[1]) * lift, lamp_weights)
    return (
        min(_across(first[0], second[0], weights) * brightness * tint[0], float32(255)),
        min(_across(green[0], green[1], weights) * brightness * tint[1], float32(255)),
        min(_across(first[1], second[1], weights) * brightness * tint[2], float32(255)),
    )
