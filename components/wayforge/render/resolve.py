"""Shades a visibility buffer, each pixel once, a row at a time."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32, uint8, uint32, uint64

from wayforge.render.bvh import MAX_DEPTH, Bvh
from wayforge.render.raster import inlined, kernel, rasterise
from wayforge.render.shading import blend, face_in_view, fetch, locate, pixel_ray, tint_in_view
from wayforge.render.surfaces import Surfaces

_VECTOR = 16  # runs are rounded up to whole vectors; the next run overwrites the excess
_PIECE = 256  # pixels shaded at once
_PITCH = _PIECE + _VECTOR
# Columns of the scratch row. Constant offsets let the compiler see that they never overlap, and so vectorise.
_DEPTH, _TEXEL, _TEXEL_WEIGHTS, _STRIDE, _LIGHT, _LIGHT_WEIGHTS, _LIFT, _RED, _GREEN, _BLUE, _OWNER = (
    uint64(column * _PITCH) for column in range(11)
)


class Scratch(NamedTuple):
    """One thread's working memory."""

    stack: np.ndarray
    whole: np.ndarray
    real: np.ndarray
    fetched: np.ndarray


def new_scratch() -> Scratch:
    row = 11 * _PITCH
    return Scratch(
        np.empty(MAX_DEPTH, int32), np.zeros(row, int32), np.zeros(row, float32), np.empty((2, _PIECE), np.int64)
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
    whole, real, seen = scratch.whole, scratch.real, float32(triangle >= 0)
    for vector in range(0, count, _VECTOR):
        for lane in range(_VECTOR):
            here, along = uint64(at + vector + lane), float32(int32(vector + lane))
            ray = first[0] + along * step[0], first[1] + along * step[1], first[2] + along * step[2]
            texel, lamp, real[_LIFT + here] = locate(light, face, eye, ray, real[_DEPTH + here] * seen)
            whole[_TEXEL + here], whole[_TEXEL_WEIGHTS + here], whole[_STRIDE + here] = (
                texel[0],
                texel[1],
                face[4][1] + 1,
            )
            whole[_LIGHT + here], whole[_LIGHT_WEIGHTS + here], whole[_OWNER + here] = lamp[0], lamp[1], owner
            real[_RED + here], real[_GREEN + here], real[_BLUE + here] = tint


@kernel
def _shade_piece(
    surfaces: Surfaces, view: np.ndarray, x: int, y: int, scratch: Scratch,
    rgb: np.ndarray, depth: np.ndarray, instance: np.ndarray,
) -> None:  # fmt: skip
    """Shade part of a row from pixel (x, y), turning its nearness and triangles into depth and instance ids."""
    whole, real, fetched, count = scratch.whole, scratch.real, scratch.fetched, len(depth)
    for column in range(count):
        at = uint64(column)
        real[_DEPTH + at] = depth[at] = float32(1) / depth[at] if instance[at] >= 0 else float32(0)
    start = 0
    while start < count:
        triangle, stop = instance[uint32(start)], start + 1
        while stop < count and instance[uint32(stop)] == triangle:
            stop += 1
        _locate_run(surfaces, view, triangle, x + start, y, start, stop - start, scratch)
        start = stop
    texels, light_stride = surfaces.texels, int32(surfaces.light[1])
    for column in range(count):
        at = uint64(column)
        fetched[0, at] = fetch(texels, whole[_TEXEL + at], whole[_TEXEL_WEIGHTS + at], whole[_STRIDE + at])
        fetched[1, at] = fetch(texels, whole[_LIGHT + at], whole[_LIGHT_WEIGHTS + at], light_stride)
    for column in range(count):
        at = uint64(column)
        red, green, blue = blend(
            fetched[0, at], fetched[1, at], real[_LIFT + at], (real[_RED + at], real[_GREEN + at], real[_BLUE + at])
        )
        rgb[uint64(3 * column)], rgb[uint64(3 * column + 1)], rgb[uint64(3 * column + 2)] = (
            uint8(red),
            uint8(green),
            uint8(blue),
        )
    for column in range(count):
        instance[uint64(column)] = whole[_OWNER + uint64(column)]


@kernel
def draw_views(
    bvh: Bvh, surfaces: Surfaces, views: np.ndarray, one_sided: bool, scratch: Scratch,
    rgb: np.ndarray, depth: np.ndarray, instance: np.ndarray,
) -> None:  # fmt: skip
    """Fill `rgb` [N, H, 3 W], `depth` and `instance` [N, H, W]. The last two may hold one frame, which is reused."""
    for index in range(len(views)):
        slot = index % len(depth)
        rasterise(bvh, views[index], one_sided, scratch.stack, depth[slot], instance[slot])
        for y in range(depth.shape[1]):
            colours, depths, owners = rgb[index, y], depth[slot, y], instance[slot, y]
            for x in range(0, len(depths), _PIECE):
                end = x + _PIECE
                _shade_piece(surfaces, views[index], x, y, scratch, colours[3 * x :], depths[x:end], owners[x:end])
