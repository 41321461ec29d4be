"""Splits a mesh's triangles along the faces of a box, so that each lies wholly inside it or outside."""

from dataclasses import replace

import numpy as np

from wayforge.world.scene import Mesh


def cut_out(mesh: Mesh, low: np.ndarray, high: np.ndarray, eligible: np.ndarray) -> tuple[Mesh, np.ndarray]:
    """A mesh that looks the same, and which of its triangles are inside. Only the `eligible` [T] can be."""
    near = eligible & (mesh.triangles.max(1) > low).all(1) & (mesh.triangles.min(1) < high).all(1)
    corners, faces = np.concatenate([mesh.triangles, mesh.uv], -1), np.arange(len(near))
    outside, corners, faces = [(corners[~near], faces[~near])], corners[near], faces[near]
    for axis in range(3):
        for limit, side in ((low[axis], 1), (high[axis], -1)):
            corners, origins = _split(corners, side * (corners[..., axis] - limit))
            faces, within = faces[origins], side * (corners[..., axis].mean(1) - limit) > 0
            outside.append((corners[~within], faces[~within]))
            corners, faces = corners[within], faces[within]
    pieces, parents = (np.concatenate(column) for column in zip(*outside, (corners, faces), strict=True))
    cut = replace(mesh.only(parents), triangles=pieces[..., :3].copy(), uv=pieces[..., 3:].astype(mesh.uv.dtype))
    return cut, np.arange(len(parents)) >= len(parents) - len(faces)


def _split(corners: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Triangles [T, 3, C] cut where `heights` [T, 3] cross 0, with their winding kept, and where each piece is from."""
    above = heights > 0
    crossed = above.any(1) & (heights < 0).any(1)
    rows = np.flatnonzero(crossed)
    alone = (above[rows] == (above[rows].sum(1, keepdims=True) == 1)).argmax(1)
    (a, at_a), (b, at_b), (c, at_c) = (
        (corners[rows, (alone + turn) % 3], heights[rows, (alone + turn) % 3, None]) for turn in range(3)
    )
    ab, ac = a + (b - a) * at_a / (at_a - at_b), a + (c - a) * at_a / (at_a - at_c)
    pieces = [np.stack(piece, 1) for piece in ((a, ab, ac), (ab, b, c), (ab, c, ac))]
    return np.concatenate([corners[~crossed], *pieces]), np.concatenate([np.flatnonzero(~crossed), rows, rows, rows])
