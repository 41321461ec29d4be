"""Shades a visibility buffer, each pixel once, a row at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int32, uint8, uint64

from wayforge.render.bvh import MAX_DEPTH, Bvh
from wayforge.render.raster import BLOCK, INDEX_BITS, NEARNESS_UNIT, inlined, kernel, rasterise
from wayforge.render.shading import blend, face_in_view, fetch, locate, pixel_ray, tint_in_view
from wayforge.render.surfaces import Surfaces

_VECTOR = 16  # runs are rounded up to whole vectors; the next run overwrites the excess
_HIGH_UNIT = NEARNESS_UNIT / 2 ** (32 - INDEX_BITS)  # of the nearness in a pixel's upper half
_LANES = np.arange(_VECTOR, dtype=float32)
_PIECE = 256  # pixels shaded at once
_PITCH = _PIECE + _VECTOR
# Columns of the scratch row. Constant offsets let the compiler see that they never overlap, and so vectorise.
_DEPTH, _TEXEL, _TEXEL_WEIGHTS, _LIGHT, _LIGHT_WEIGHTS, _LIFT, _RED, _GREEN, _BLUE, _OWNER = (
    uint64(column * _PITCH) for column in range(10)
)
_LEFT, _RIGHT, _LAMP = (uint64(column * _PITCH) for column in range(3))  # of the fetched texels


class Scratch(NamedTuple):
    """One thread's working memory."""

    stack: np.ndarray
    buffer: np.ndarray
    whole: np.ndarray
    real: np.ndarray
    fetched: np.ndarray
    halves: np.ndarray
    """`fetched` as int32. The compiler fills its vectors by the widest type that a loop reads."""


def new_scratch(width: int, height: int) -> Scratch:
    buffer, row = np.empty((height, width + BLOCK), np.int64), 10 * _PITCH
    fetched = np.empty(3 * _PITCH, np.int64)
    return Scratch(
        np.empty(MAX_DEPTH, int32), buffer, np.zeros(row, int32), np.zeros(row, float32), fetched, fetched.view(int32)
    )


@inlined
def _locate_run(
    surfaces: Surfaces, view: np.ndarray, triangle: int, x: int, y: int, at: int, count: int, scratch: Scratch
) -> None:
    """Locate `count` pixels of one triangle from pixel (x, y), into scratch from column `at`."""
    face, tint = face_in_view(surfaces, triangle, view), tint_in_view(surfaces, triangle, view)
    light = surfaces.light[0], surfaces.light[1], surfaces.light[2], surfaces.light[3]
    eye, first, owner = (view[0], view[1], view[2]), pixel_ray(view, x, y), surfaces.sheets[triangle, 2]
    step = view[3] / view[12], view[4] / view[12], view[5] / view[12]
    whole, real = scratch.whole, scratch.real
    for vector in range(0, count, _VECTOR):
        for lane in range(_VECTOR):
            here, along = uint64(at + vector + lane), float32(vector) + _LANES[lane]
            ray = first[0] + along * step[0], first[1] + along * step[1], first[2] + along * step[2]
            texel, lamp, real[_LIFT + here] = locate(light, face, eye, ray, real[_DEPTH + here])
            whole[_TEXEL + here], whole[_TEXEL_WEIGHTS + here] = texel
            whole[_LIGHT + here], whole[_LIGHT_WEIGHTS + here], whole[_OWNER + here] = lamp[0], lamp[1], owner
            real[_RED + here], real[_GREEN + here], real[_BLUE + here] = tint


@inlined
def _locate_piece(surfaces: Surfaces, view: np.ndarray, x: int, y: int, count: int, scratch: Scratch) -> None:
    pixels, real, mask = scratch.buffer[y, x:], scratch.real, (1 << INDEX_BITS) - 1
    for column in range(count):
        nearness = float32(int32(pixels[uint64(column)] >> 32))  # only AVX-512 converts whole int64s in vectors
        real[_DEPTH + uint64(column)] = float32(_HIGH_UNIT) * min(nearness, float32(1)) / max(nearness, float32(1))
    start = 0
    while start < count:
        owner, stop = pixels[uint64(start)] & mask, start + 1
        while stop < count and pixels[uint64(stop)] & mask == owner:
            stop += 1
        _locate_run(surfaces, view, owner - 1, x + start, y, start, stop - start, scratch)
        start = stop


@inlined
def _fetch_piece(surfaces: Surfaces, count: int, scratch: Scratch) -> None:
    whole, fetched = scratch.whole, scratch.fetched
    for column in range(count):
        at = uint64(column)
        texels = fetch(surfaces.texels, whole[_TEXEL + at], whole[_LIGHT + at])
        fetched[_LEFT + at], fetched[_RIGHT + at], fetched[_LAMP + at] = texels


@inlined
def _halves(scratch: Scratch, at: Any) -> tuple[Any, Any]:
    return scratch.halves[at + at], scratch.halves[at + at + uint64(1)]


@inlined
def _blend_piece(count: int, scratch: Scratch, rgb: np.ndarray) -> None:
    whole, real = scratch.whole, scratch.real
    for column in range(count):
        at = uint64(column)
        left, right, lamp = _halves(scratch, _LEFT + at), _halves(scratch, _RIGHT + at), _halves(scratch, _LAMP + at)
        tint = real[_RED + at], real[_GREEN + at], real[_BLUE + at]
        colour = blend(
            left, right, lamp, whole[_TEXEL_WEIGHTS + at], whole[_LIGHT_WEIGHTS + at], real[_LIFT + at], tint
        )
        for channel in range(3):
            rgb[uint64(3 * column + channel)] = uint8(int32(colour[channel]))


@kernel
def draw_views(
    bvh: Bvh, surfaces: Surfaces, views: np.ndarray, one_sided: bool, scratch: Scratch,
    rgb: np.ndarray, depth: np.ndarray, instance: np.ndarray,
) -> None:  # fmt: skip
    """Fill `rgb` [N, H, 3 W], and `depth` and `instance` [N, H, W] unless they are empty."""
    height, width = rgb.shape[1], rgb.shape[2] // 3
    for index in range(len(views)):
        rasterise(bvh, views[index], one_sided, scratch.stack, scratch.buffer)
        for y in range(height):
            for x in range(0, width, _PIECE):
                count = min(width - x, _PIECE)
                _locate_piece(surfaces, views[index], x, y, count, scratch)
                _fetch_piece(surfaces, count, scratch)
                _blend_piece(count, scratch, rgb[index, y, 3 * x :])
                if len(depth):
                    depths, owners = depth[index, y, x:], instance[index, y, x:]
                    for column in range(count):
                        at = uint64(column)
                        depths[at], owners[at] = scratch.real[_DEPTH + at], scratch.whole[_OWNER + at]
