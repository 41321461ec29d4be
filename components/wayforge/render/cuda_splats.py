"""Splats on CUDA: one thread a splat lists it in the tiles that it touches, and one block a tile sorts and blends."""

from typing import Any

import numpy as np
from numba import cuda
from numpy import float32

from wayforge.render.gaussians import INDEX_MASK, OPAQUE, coverage, exposed, in_camera, may_show, project, sort_key

_TILE = 8
_THREADS = _TILE * _TILE
_FOOTPRINTS_A_LAUNCH, _PIXELS_A_LAUNCH = 2**23, 2**23  # these bound the memory, and the grid's size


def list_splats(
    spheres: Any, shapes: Any, views: Any, width: int, height: int, footprints: Any, ends: Any, keys: Any, write: bool
) -> None:
    """Advance `ends` [N, rows, columns] for each splat in a tile. It runs twice: to count, and then to `write`."""
    index, number = cuda.grid(2)
    if index >= len(spheres):
        return
    view = views[number]
    at = in_camera(spheres, index, view)
    if not may_show(at, spheres[index, 3], view, width, height):
        return
    footprint, columns, rows = project(at, shapes, index, view, width, height)
    for field in range(6):
        footprints[number, index, field] = footprint[field]
    for row in range(rows[0] // _TILE, (rows[1] + _TILE - 1) // _TILE):
        for column in range(columns[0] // _TILE, (columns[1] + _TILE - 1) // _TILE):
            slot = cuda.atomic.add(ends, (number, row, column), 1)
            if write:
                keys[slot] = sort_key(at[2], index)


def blend_tiles(
    shapes: Any, views: Any, footprints: Any, starts: Any, ends: Any, keys: Any, scanned: int, instance: Any, rgb: Any
) -> None:
    x, y, number = cuda.grid(3)
    tile, thread = (number, cuda.blockIdx.y, cuda.blockIdx.x), cuda.threadIdx.y * _TILE + cuda.threadIdx.x
    first, count = starts[tile], ends[tile] - starts[tile]
    # A bitonic sort in which every pair ascends, so that it needs no padding to a power of two.
    run = 1
    while run < count:
        stride, mask = run, 2 * run - 1
        while stride:
            for low in range(thread, count, _THREADS):
                high = low ^ mask
                if low < high < count and keys[first + low] > keys[first + high]:
                    keys[first + low], keys[first + high] = keys[first + high], keys[first + low]
            cuda.syncthreads()
            stride = mask = stride // 2
        run *= 2
    if x >= rgb.shape[2] or y >= rgb.shape[1] or instance[number, y, x] >= scanned:
        return
    red, green, blue, through = float32(0), float32(0), float32(0), float32(1)
    for slot in range(first, first + count):
        index = keys[slot] & INDEX_MASK
        weight = through * coverage(footprints[number, index], float32(x) + float32(0.5), float32(y) + float32(0.5))
        red += weight * shapes[index, 9]
        green += weight * shapes[index, 10]
        blue += weight * shapes[index, 11]
        through -= weight
        if through < float32(OPAQUE):
            break
    for channel, light in enumerate((red, green, blue)):
        rgb[number, y, x, channel] = exposed(light, views[number, 15 + channel])


_list, _blend = cuda.jit(fastmath=True)(list_splats), cuda.jit(fastmath=True)(blend_tiles)


def paint_splats(spheres: Any, shapes: Any, views: Any, scanned: int, instance: Any, rgb: Any) -> None:
    """Paint over `rgb` [N, H, W, 3], but for the objects numbered from `scanned` on. All arrays are on the device."""
    (total, height, width), splats = instance.shape, spheres.shape[0]
    share = min(max(min(_FOOTPRINTS_A_LAUNCH // splats, _PIXELS_A_LAUNCH // (height * width)), 1), total)
    rows, columns = -(-height // _TILE), -(-width // _TILE)
    footprints, unused = cuda.device_array((share, splats, 6), float32), cuda.device_array(1, np.int64)
    for first in range(0, total, share):
        count = min(share, total - first)
        part, listing = slice(first, first + count), _list[(-(-splats // _THREADS), count), (_THREADS, 1)]
        counted = cuda.to_device(np.zeros((count, rows, columns), np.int64))
        listing(spheres, shapes, views[part], width, height, footprints, counted, unused, False)
        sizes = counted.copy_to_host()
        offsets = sizes.cumsum().reshape(sizes.shape) - sizes
        starts, ends = cuda.to_device(offsets), cuda.to_device(offsets.copy())
        keys = cuda.device_array(int(sizes.sum()) + 1, np.int64)
        listing(spheres, shapes, views[part], width, height, footprints, ends, keys, True)
        _blend[(columns, rows, count), (_TILE, _TILE, 1)](
            shapes, views[part], footprints, starts, ends, keys, scanned, instance[part], rgb[part]
        )
