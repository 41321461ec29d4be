"""Shades a visibility buffer, each pixel once, a row at a time."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32, uint8, uint64

from wayforge.render.bvh import MAX_DEPTH, Bvh
from wayforge.render.raster import BLOCK, INDEX_BITS, NEARNESS_UNIT, inlined, kernel, rasterise
from wayforge.render.shading import bilinear, blend, face_in_view, fetch, locate, pixel_ray, tint_in_view
from wayforge.render.surfaces import Surfaces

_VECTOR = 16  # runs are rounded up to whole vectors; the next run overwrites the excess
_PIECE = 256  # pixels shaded at once
_PITCH = _PIECE + _VECTOR
# Columns of the scratch row. Constant offsets let the compiler see that they never overlap, and so vectorise.
_DEPTH, _TEXEL, _TEXEL_WEIGHTS, _STRIDE, _LIGHT, _LIGHT_WEIGHTS, _LIFT, _RED, _GREEN, _BLUE, _OWNER = (
    uint64(column * _PITCH) for column in range(11)
)
_PAIRS = tuple(uint64(2 * pair * _PITCH) for pair in range(4))  # rows of fetched texels, two to a pixel


class Scratch(NamedTuple):
    """One thread's working memory."""

    stack: np.ndarray
    buffer: np.ndarray
    whole: np.ndarray
    real: np.ndarray
    fetched: np.ndarray


def new_scratch(width: int, height: int) -> Scratch:
    buffer, row = np.empty((height, width + BLOCK), np.int64), 11 * _PITCH
    return Scratch(
        np.empty(MAX_DEPTH, int32), buffer, np.zeros(row, int32), np.zeros(row, float32), np.empty(8 * _PITCH, np.int64)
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
            here, along = uint64(at + vector + lane), float32(int32(vector + lane))
            ray = first[0] + along * step[0], first[1] + along * step[1], first[2] + along * step[2]
            texel, lamp, real[_LIFT + here] = locate(light, face, eye, ray, real[_DEPTH + here])
            whole[_TEXEL + here], whole[_TEXEL_WEIGHTS + here], whole[_STRIDE + here] = (
                texel[0],
                texel[1],
                face[4][1] + 1,
            )
            whole[_LIGHT + here], whole[_LIGHT_WEIGHTS + here], whole[_OWNER + here] = lamp[0], lamp[1], owner
            real[_RED + here], real[_GREEN + here], real[_BLUE + here] = tint


@inlined
def _locate_piece(surfaces: Surfaces, view: np.ndarray, x: int, y: int, count: int, scratch: Scratch) -> None:
    pixels, real, mask = scratch.buffer[y, x:], scratch.real, (1 << INDEX_BITS) - 1
    for column in range(count):
        nearness = float32(pixels[uint64(column)] >> INDEX_BITS)
        real[_DEPTH + uint64(column)] = float32(NEARNESS_UNIT) / nearness if nearness > 0 else float32(0)
    start = 0
    while start < count:
        owner, stop = pixels[uint64(start)] & mask, start + 1
        while stop < count and pixels[uint64(stop)] & mask == owner:
            stop += 1
        _locate_run(surfaces, view, owner - 1, x + start, y, start, stop - start, scratch)
        start = stop


@inlined
def _fetch_piece(surfaces: Surfaces, count: int, scratch: Scratch) -> None:
    whole, fetched, light_stride = scratch.whole, scratch.fetched, int32(surfaces.light[1])
    for column in range(count):
        at, left, right = uint64(column), uint64(2 * column), uint64(2 * column + 1)
        texels = fetch(surfaces.texels, whole[_TEXEL + at], whole[_STRIDE + at])
        corners = texels + fetch(surfaces.texels, whole[_LIGHT + at], light_stride)
        for pair in range(4):
            fetched[_PAIRS[pair] + left], fetched[_PAIRS[pair] + right] = corners[2 * pair], corners[2 * pair + 1]


@inlined
def _corners(fetched: np.ndarray, pair: int, column: int) -> tuple:
    top, bottom, one = _PAIRS[pair] + uint64(2 * column), _PAIRS[pair + 1] + uint64(2 * column), uint64(1)
    return fetched[top], fetched[top + one], fetched[bottom], fetched[bottom + one]


@inlined
def _blend_piece(count: int, scratch: Scratch, rgb: np.ndarray) -> None:
    whole, real, fetched = scratch.whole, scratch.real, scratch.fetched
    for column in range(count):
        at = uint64(column)
        texel = bilinear(_corners(fetched, 0, column), whole[_TEXEL_WEIGHTS + at])
        layers = bilinear(_corners(fetched, 2, column), whole[_LIGHT_WEIGHTS + at])
        colour = blend(texel, layers, real[_LIFT + at], (real[_RED + at], real[_GREEN + at], real[_BLUE + at]))
        for channel in range(3):
            rgb[uint64(3 * column + channel)] = uint8(colour[channel])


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
