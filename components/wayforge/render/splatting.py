"""Splats on the CPU: sorted once a view, and blended front to back into tiles that close once they are opaque."""

import numpy as np
from numpy import float32, int32, uint64

from wayforge.render.gaussians import (
    INDEX_MASK,
    OPAQUE,
    Gaussians,
    coverage,
    exposed,
    in_camera,
    may_show,
    project,
    sort_key,
)
from wayforge.render.raster import inlined, kernel

_WIDE, _TALL = 8, 4
_AREA = _WIDE * _TALL
_BATCH = 128
# A tile is four planes at fixed offsets in one row, which lets the compiler blend it in whole vectors.
_RED, _GREEN, _BLUE, _THROUGH = (uint64(plane * _AREA) for plane in range(4))


def draw_splats(gaussians: Gaussians, views: np.ndarray, rgb: np.ndarray) -> None:
    """Fill `rgb` [N, H, W, 3]. Behind all splats it is black, as in training."""
    height, width = rgb.shape[1:3]
    keys, grid = np.empty(len(gaussians.spheres), np.int64), (-(-height // _TALL), -(-width // _WIDE))
    tiles, closed = np.empty((*grid, 4 * _AREA), float32), np.empty(grid, np.bool_)
    batch = Gaussians(*(np.empty((_BATCH, array.shape[1]), float32) for array in gaussians))
    for view, picture in zip(views, rgb, strict=True):
        order = keys[: _cull(gaussians.spheres, view, width, height, keys)]
        order.sort()
        _composite(gaussians, order, view, batch, tiles, closed, picture)


@kernel
def _cull(spheres: np.ndarray, view: np.ndarray, width: int, height: int, keys: np.ndarray) -> int:
    """Put the keys of the splats that may show first in `keys`, and count them."""
    for index in range(len(spheres)):
        at = in_camera(spheres, uint64(index), view)
        keys[index] = sort_key(at[2], index) if may_show(at, spheres[index, 3], view, width, height) else -1
    count = 0
    for key in keys:
        keys[uint64(count)] = key
        count += key >= 0
    return count


@kernel
def _blend(tile: np.ndarray, footprint: tuple, colour: tuple, left: float32, top: float32) -> bool:
    """Add a splat behind what a tile holds, and say whether the tile is now opaque."""
    clear = int32(0)
    for pixel in range(_AREA):
        at = uint64(pixel)
        x, y = left + float32(int32(pixel & (_WIDE - 1))), top + float32(int32(at // uint64(_WIDE)))
        weight = tile[_THROUGH + at] * coverage(footprint, x, y)
        tile[_RED + at] += weight * colour[0]
        tile[_GREEN + at] += weight * colour[1]
        tile[_BLUE + at] += weight * colour[2]
        through = tile[_THROUGH + at] - weight
        through = through if through >= float32(OPAQUE) else float32(0)
        tile[_THROUGH + at] = through
        clear = int32(clear | int32(through > 0))
    return clear == 0


@inlined
def _clear(tiles: np.ndarray, closed: np.ndarray) -> None:
    for row in range(tiles.shape[0]):
        for column in range(tiles.shape[1]):
            closed[row, column] = False
            for at in range(4 * _AREA):
                tiles[row, column, at] = at >= 3 * _AREA


@inlined
def _develop(tiles: np.ndarray, view: np.ndarray, rgb: np.ndarray) -> None:
    for y in range(rgb.shape[0]):
        for x in range(rgb.shape[1]):
            tile, at = tiles[uint64(y // _TALL), uint64(x // _WIDE)], y % _TALL * _WIDE + x % _WIDE
            for channel in range(3):
                rgb[y, x, channel] = exposed(tile[uint64(channel * _AREA + at)], view[15 + channel])


@inlined
def _gather(gaussians: Gaussians, keys: np.ndarray, batch: Gaussians) -> None:
    """Depth order is random in memory. In a loop of their own, the cache misses overlap."""
    for slot in range(len(keys)):
        index = uint64(keys[slot] & INDEX_MASK)
        batch.spheres[slot, 0], batch.shapes[slot, 0] = gaussians.spheres[index, 0], gaussians.shapes[index, 0]
        batch.shapes[slot, 13] = gaussians.shapes[index, 13]
    for slot in range(len(keys)):
        index = uint64(keys[slot] & INDEX_MASK)
        for field in range(1, 3):
            batch.spheres[slot, field] = gaussians.spheres[index, field]
        for field in range(1, 13):
            batch.shapes[slot, field] = gaussians.shapes[index, field]


@inlined
def _add(batch: Gaussians, slot: int, view: np.ndarray, size: tuple, tiles: np.ndarray, closed: np.ndarray) -> int:
    """Blend one splat into the open tiles that it touches, and count those that it closes."""
    footprint, columns, rows = project(in_camera(batch.spheres, slot, view), batch.shapes, slot, view, size[1], size[0])
    colour, count = (batch.shapes[slot, 9], batch.shapes[slot, 10], batch.shapes[slot, 11]), 0
    for row in range(rows[0] // _TALL, (rows[1] + _TALL - 1) // _TALL):
        for column in range(columns[0] // _WIDE, (columns[1] + _WIDE - 1) // _WIDE):
            tile, left, top = (uint64(row), uint64(column)), column * _WIDE + 0.5, row * _TALL + 0.5
            if not closed[tile] and _blend(tiles[tile], footprint, colour, float32(left), float32(top)):
                closed[tile] = True
                count += 1
    return count


@kernel
def _composite(
    gaussians: Gaussians, order: np.ndarray, view: np.ndarray,
    batch: Gaussians, tiles: np.ndarray, closed: np.ndarray, rgb: np.ndarray,
) -> None:  # fmt: skip
    _clear(tiles, closed)
    still_open = closed.size
    for first in range(0, len(order), _BATCH):
        keys = order[first : first + _BATCH]
        _gather(gaussians, keys, batch)
        for slot in range(len(keys)):
            still_open -= _add(batch, uint64(slot), view, rgb.shape, tiles, closed)
        if not still_open:
            break
    _develop(tiles, view, rgb)
