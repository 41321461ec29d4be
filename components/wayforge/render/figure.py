"""Draws a jointed figure over rendered frames. Each link keeps its own BVH, and the camera is moved to it."""

from collections.abc import Sequence

import numpy as np

from wayforge.render.bvh import MAX_DEPTH, Bvh, build_bvh
from wayforge.render.raster import BLOCK, INDEX_BITS, NEARNESS_UNIT, draw_tree, kernel
from wayforge.render.renderer import Frames, Views


class Figure:
    def __init__(self, links: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        """Each link is its triangles [T, 3, 3] in its own frame, and their colours [T, 3] from 0 to 255."""
        trees, roots, faces, nodes, drawn = [], [], [], 0, 0
        for number, (triangles, colours) in enumerate(links):
            tree, order = build_bvh(triangles)
            tree.links[:, 0] += np.where(tree.links[:, 1] > 0, drawn, nodes).astype(np.int32)
            normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
            normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-18)
            trees.append(tree)
            roots.append(nodes)
            faces.append(np.column_stack([normals, colours, np.full(len(order), number)])[order])
            nodes, drawn = nodes + len(tree.boxes), drawn + len(order)
        self._bvh = Bvh(*(np.concatenate(arrays) for arrays in zip(*trees, strict=True)))
        self._roots, self._faces = np.array(roots), np.vstack(faces).astype(np.float32)

    def draw(
        self, frames: Frames, views: Views, positions: np.ndarray, rotations: np.ndarray, instances: Sequence[int] = ()
    ) -> None:
        """Paint on `frames.rgb`, with the links at `positions` [N, L, 3] and `rotations` [N, L, 3, 3] in each view.

        With an id for each link in `instances`, `frames.instance` is painted too.
        """
        eyes = np.einsum("nlji,nlj->nli", rotations, views.positions[:, None] - positions)
        axes = np.einsum("nlji,njk->nlki", rotations, views.axes).reshape(*eyes.shape[:2], 9)
        shared = np.hstack([views.intrinsics, views.gains])[:, None].repeat(eyes.shape[1], 1)
        rows = np.concatenate([eyes, axes, shared, rotations[:, :, 2]], -1, dtype=np.float32)
        buffer = np.empty((views.height, views.width + BLOCK), np.int64)
        stack = np.empty(MAX_DEPTH, np.int32)
        _paint(self._bvh, self._roots, self._faces, rows, stack, buffer, frames, np.array(instances, np.int32))


@kernel
def _paint(
    bvh: Bvh, roots: np.ndarray, faces: np.ndarray, rows: np.ndarray,
    stack: np.ndarray, buffer: np.ndarray, frames: Frames, instances: np.ndarray,
) -> None:  # fmt: skip
    """A row is a view, as in `shading`, in one link's frame; then the upward direction in that frame."""
    rgb, depth, instance = frames
    for index in range(len(rows)):
        for y in range(buffer.shape[0]):
            for x in range(buffer.shape[1]):
                buffer[y, x] = 0
        for link in range(len(roots)):
            draw_tree(bvh, roots[link], rows[index, link], False, stack, buffer)
        for y in range(rgb.shape[1]):
            for x in range(rgb.shape[2]):
                pixel, behind = buffer[y, x], depth[index, y, x]
                if pixel == 0 or 0 < behind * (pixel >> INDEX_BITS) < NEARNESS_UNIT:
                    continue
                face = faces[(pixel & ((1 << INDEX_BITS) - 1)) - 1]
                view = rows[index, int(face[6])]
                if len(instances):
                    instance[index, y, x] = instances[int(face[6])]
                facing = face[0] * view[9] + face[1] * view[10] + face[2] * view[11]
                upwards = face[0] * view[18] + face[1] * view[19] + face[2] * view[20]
                shade = 0.55 + 0.55 * abs(facing) + 0.3 * upwards
                for channel in range(3):
                    rgb[index, y, x, channel] = min(face[3 + channel] * shade * view[15 + channel], 255)
