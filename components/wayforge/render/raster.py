"""The CPU path: walk the BVH front to back into a visibility buffer.

A pixel of that buffer is one int64: inverse depth in fixed point, above the triangle's index plus one. The depth test
and both writes are then a single maximum. Rows are padded by `BLOCK`, so spans are drawn in whole vectors.
"""

import math
from typing import Any

import numpy as np
from numba import njit
from numpy import float32, int64, uint32, uint64

from wayforge.render.bvh import Bvh
from wayforge.render.shading import NEAR

# Nothing here allocates, so reference counting is off: it would cost more than the small triangles do.
kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy", _nrt=False)
inlined = njit(fastmath=True, error_model="numpy", _nrt=False, forceinline=True)
Point = tuple[float, float, float]
INDEX_BITS, NEARNESS_UNIT, BLOCK = 24, 2.0**32, 8


@inlined
def _to_camera(view: np.ndarray, x: float, y: float, z: float) -> Point:
    x, y, z = x - view[0], y - view[1], z - view[2]
    return (
        view[3] * x + view[4] * y + view[5] * z,
        view[6] * x + view[7] * y + view[8] * z,
        view[9] * x + view[10] * y + view[11] * z,
    )


@inlined
def _reach(box: np.ndarray, x: float, y: float, z: float) -> float:
    """How far a box extends from its centre along a direction."""
    return abs(x) * box[3] + abs(y) * box[4] + abs(z) * box[5]


@inlined
def _pixels(low: float, high: float, size: int) -> tuple[int, int]:
    """The range of pixels whose centres lie from `low` to `high`."""
    return math.ceil(min(max(low - 0.501, 0.0), size)), math.floor(min(max(high + 0.501, 0.0), size))


@inlined
def _fixed(nearness: Any) -> Any:
    return int64(min(max(nearness, -1 / NEAR), 1 / NEAR) * NEARNESS_UNIT) << INDEX_BITS


@inlined
def _hidden(box: np.ndarray, view: np.ndarray, buffer: np.ndarray) -> bool:
    """Whether a box is outside the frustum, between pixels, or behind what is already drawn."""
    height, width = buffer.shape[0], buffer.shape[1] - BLOCK
    x, y, z = _to_camera(view, box[0], box[1], box[2])
    deep = _reach(box, view[9], view[10], view[11])
    if z + deep < NEAR:
        return True
    focal = view[12]
    for offset, axis, centre, size in ((x, 3, view[13], float32(width)), (y, 6, view[14], float32(height))):
        for side, edge in ((focal, centre), (-focal, size - centre)):
            normal = side * view[axis] + edge * view[9], side * view[axis + 1] + edge * view[10]
            if (
                side * offset + edge * z + _reach(box, normal[0], normal[1], side * view[axis + 2] + edge * view[11])
                < 0
            ):
                return True
    if z - deep < NEAR:
        return False
    near, far = float32(1) / (z - deep), float32(1) / (z + deep)
    wide, tall = _reach(box, view[3], view[4], view[5]), _reach(box, view[6], view[7], view[8])
    left, right = min((x - wide) * near, (x - wide) * far), max((x + wide) * near, (x + wide) * far)
    top, bottom = min((y - tall) * near, (y - tall) * far), max((y + tall) * near, (y + tall) * far)
    first, last = _pixels(left * focal + view[13], right * focal + view[13], width)
    first_row, last_row = _pixels(top * focal + view[14], bottom * focal + view[14], height)
    nearest = _fixed(near)
    for row in range(first_row, last_row):
        line, farthest = buffer[uint32(row)], nearest
        for column in range(first, last):
            farthest = min(farthest, line[uint64(column)])
        if farthest < nearest:
            return False
    return True


@inlined
def _edge(a: Point, b: Point) -> Point:
    """The plane through the camera and two points: a homogeneous edge function, which needs no clipping."""
    ax, ay, az = np.float64(a[0]), np.float64(a[1]), np.float64(a[2])
    return ay * b[2] - az * b[1], az * b[0] - ax * b[2], ax * b[1] - ay * b[0]


@inlined
def _bound(edge: Point, sign: float, view: np.ndarray) -> tuple[bool, float, float]:
    """An edge as x = slope * y + offset in pixels, and whether the triangle lies to its right."""
    across = edge[0] if abs(edge[0]) > 1e-14 else 1e-14
    slope = -edge[1] / across
    return across * sign > 0, slope, view[13] - slope * view[14] - edge[2] / across * view[12]


@inlined
def _draw(bvh: Bvh, index: int, view: np.ndarray, one_sided: bool, buffer: np.ndarray) -> None:
    height, width = buffer.shape[0], buffer.shape[1] - BLOCK
    corners, focal = bvh.triangles[uint32(index)], view[12]
    a = _to_camera(view, corners[0], corners[1], corners[2])
    b = _to_camera(view, corners[3], corners[4], corners[5])
    c = _to_camera(view, corners[6], corners[7], corners[8])
    first, last, first_row, last_row = 0, width, 0, height
    if min(a[2], b[2], c[2]) > NEAR:
        at_a, at_b, at_c = focal / a[2], focal / b[2], focal / c[2]
        xs, ys = (a[0] * at_a, b[0] * at_b, c[0] * at_c), (a[1] * at_a, b[1] * at_b, c[1] * at_c)
        first, last = _pixels(min(xs) + view[13], max(xs) + view[13], width)
        first_row, last_row = _pixels(min(ys) + view[14], max(ys) + view[14], height)
        if first >= last or first_row >= last_row:
            return
    elif max(a[2], b[2], c[2]) < NEAR:
        return
    ab, bc, ca = _edge(a, b), _edge(b, c), _edge(c, a)
    volume = ab[0] * c[0] + ab[1] * c[1] + ab[2] * c[2]
    if abs(volume) < 1e-14 or (one_sided and volume > 0):
        return
    plane = (ab[0] + bc[0] + ca[0]) / volume, (ab[1] + bc[1] + ca[1]) / volume, (ab[2] + bc[2] + ca[2]) / volume
    per_column, per_row = plane[0] / focal, plane[1] / focal
    at_corner = plane[2] + per_column * (0.5 - view[13]) + per_row * (0.5 - view[14])
    near_plane = _bound((plane[0], plane[1], plane[2] - 1 / NEAR), -1.0, view)
    bounds, step = (
        (_bound(ab, volume, view), _bound(bc, volume, view), _bound(ca, volume, view), near_plane),
        _fixed(per_column),
    )
    for row in range(first_row, last_row):
        low, high = float(first), float(last)
        for opens, slope, offset in bounds:
            crossing = slope * (row + 0.5) + offset
            low, high = max(low, crossing if opens else 0.0), min(high, high if opens else crossing)
        start, stop = _pixels(low, high, width)
        line, pixel = buffer[uint32(row)], _fixed(at_corner + per_row * row + per_column * start) + index + 1
        for offset in range((stop - start + BLOCK - 1) & -BLOCK):
            at = uint64(start + offset)
            # A plain maximum would compile to a masked store, which is slow on AMD's cores.
            line[at] += max(pixel - line[at], 0) if offset < stop - start else 0
            pixel += step


@inlined
def _distance(box: np.ndarray, view: np.ndarray) -> float32:
    total = float32(0)
    for axis in range(3):
        total += max(abs(box[axis] - view[axis]) - box[axis + 3], float32(0)) ** 2
    return total


@kernel
def rasterise(bvh: Bvh, view: np.ndarray, one_sided: bool, stack: np.ndarray, buffer: np.ndarray) -> None:
    """Fill `buffer` [H, W + BLOCK]."""
    for row in range(buffer.shape[0]):
        for column in range(buffer.shape[1]):
            buffer[row, column] = 0
    draw_tree(bvh, 0, view, one_sided, stack, buffer)


@kernel
def draw_tree(bvh: Bvh, root: int, view: np.ndarray, one_sided: bool, stack: np.ndarray, buffer: np.ndarray) -> None:
    """Add what lies under the node `root` to the buffer."""
    stack[0], pending = root, 1
    while pending:
        pending -= 1
        node = uint32(stack[uint32(pending)])
        if _hidden(bvh.boxes[node], view, buffer):
            continue
        first, count = bvh.links[node, 0], bvh.links[node, 1]
        for index in range(first, first + count):
            _draw(bvh, index, view, one_sided, buffer)
        if count == 0:
            swap = _distance(bvh.boxes[uint32(first)], view) > _distance(bvh.boxes[uint32(first + 1)], view)
            stack[uint32(pending)], stack[uint32(pending + 1)] = first + 1 - swap, first + swap
            pending += 2
