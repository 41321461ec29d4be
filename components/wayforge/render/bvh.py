"""One bounding volume hierarchy, built by binned SAH, serves the rasteriser and the ray caster."""

from typing import NamedTuple

import numpy as np
from numba import njit

MAX_DEPTH = 60
_BINS = 8
_LEAF = 8


class Bvh(NamedTuple):
    boxes: np.ndarray
    """[N, 6] float32: centre and half-size."""
    links: np.ndarray
    """[N, 2] int32: (first child, 0), or (first triangle, count) for a leaf. Siblings are adjacent."""
    triangles: np.ndarray
    """[T, 9] float32, in leaf order."""


def build_bvh(triangles: np.ndarray) -> tuple[Bvh, np.ndarray]:
    """The tree over triangles [T, 3, 3], and the order that it puts them in."""
    corners = triangles.astype(np.float32)
    first, second, third = corners.transpose(1, 0, 2)
    low, high = np.minimum(np.minimum(first, second), third), np.maximum(np.maximum(first, second), third)
    boxes, links, order = _build(np.hstack([low, -high]))
    return Bvh(boxes, links, corners[order].reshape(-1, 9)), order


@njit(cache=True, inline="always")
def _area(box: np.ndarray) -> float:
    """Half the surface of a box stored as (low, -high), the form in which a union is one minimum."""
    x, y, z = box[0] + box[3], box[1] + box[4], box[2] + box[5]
    return x * y + y * z + z * x


@njit(cache=True, inline="always")
def _bin(boxes: np.ndarray, item: int, axis: int, low: float, scale: float) -> int:
    return min(max(int(((boxes[item, axis] - boxes[item, axis + 3]) / 2 - low) * scale), 0), _BINS - 1)


@njit(cache=True)
def _best_split(boxes: np.ndarray, items: np.ndarray, bound: np.ndarray, bins: np.ndarray) -> tuple[int, int]:
    """The axis and last left bin of the cheapest split; axis -1 if none separates the items."""
    best, best_axis, best_bin = np.inf, -1, 0
    running = bins[_BINS]
    for axis in range(3):
        scale = _BINS / max(-bound[axis + 3] - bound[axis], 1e-9)
        bins[:, :6], bins[:, 6:] = np.inf, 0
        for item in items:
            slot = _bin(boxes, item, axis, bound[axis], scale)
            bins[slot, 6] += 1
            for k in range(6):
                bins[slot, k] = min(bins[slot, k], boxes[item, k])
        for sweep in (0, 1):
            running[:], count = np.inf, 0
            for step in range(_BINS - 1):
                slot = step if sweep else _BINS - 1 - step
                count += int(bins[slot, 6])
                for k in range(6):
                    running[k] = min(running[k], bins[slot, k])
                cost = count * _area(running) if count else np.inf
                if not sweep:
                    bins[slot - 1, 7] = cost
                elif cost + bins[slot, 7] < best:
                    best, best_axis, best_bin = cost + bins[slot, 7], axis, slot
    return best_axis, best_bin


@njit(cache=True)
def _build(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    order = np.arange(len(boxes))
    nodes, links = np.empty((2 * len(boxes), 6), np.float32), np.zeros((2 * len(boxes), 2), np.int32)
    bins, bound = np.empty((_BINS + 1, 8), np.float32), np.empty(6, np.float32)
    pending, used = [(0, 0, len(boxes), 0)], 1
    while pending:
        node, first, last, depth = pending.pop()
        bound[:] = np.inf
        for item in order[first:last]:
            for k in range(6):
                bound[k] = min(bound[k], boxes[item, k])
        for k in range(3):
            nodes[node, k], nodes[node, k + 3] = (bound[k] - bound[k + 3]) / 2, 1e-4 - (bound[k] + bound[k + 3]) / 2
        if last - first <= _LEAF or depth >= MAX_DEPTH - 2:
            links[node, 0], links[node, 1] = first, last - first
            continue
        axis, last_left = _best_split(boxes, order[first:last], bound, bins)
        middle = (first + last) // 2
        if axis >= 0:
            middle, scale = first, _BINS / max(-bound[axis + 3] - bound[axis], 1e-9)
            for at in range(first, last):
                if _bin(boxes, order[at], axis, bound[axis], scale) <= last_left:
                    order[at], order[middle] = order[middle], order[at]
                    middle += 1
        links[node, 0] = used
        pending.append((used, first, middle, depth + 1))
        pending.append((used + 1, middle, last, depth + 1))
        used += 2
    return nodes[:used].copy(), links[:used].copy(), order
