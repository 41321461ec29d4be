"""USD's meshes and basic solids as triangles."""

from typing import Any, NamedTuple

import numpy as np
import trimesh
from pxr import Usd, UsdGeom

from wayforge.contracts.errors import InputError

FIRST = Usd.TimeCode.EarliestTime()
_SIDES = 24


class Shape(NamedTuple):
    """Each of the indices is [T, 3], and picks the primvars of one interpolation."""

    points: np.ndarray
    vertices: np.ndarray
    corners: np.ndarray
    faces: np.ndarray

    def spread(self, primvar: UsdGeom.Primvar) -> np.ndarray | None:
        """A primvar's values [T, 3, C] at the triangles' corners, if it has enough of them."""
        values = primvar.ComputeFlattened(FIRST) if primvar else None
        if values is None:
            return None
        picks = {"constant": 0 * self.faces, "uniform": self.faces, "faceVarying": self.corners}
        values, index = np.atleast_2d(values), picks.get(primvar.GetInterpolation(), self.vertices)
        return values[index] if values.size and index.max() < len(values) else None


def shape_of(prim: Usd.Prim) -> Shape | None:
    """In the prim's own frame. None for what has no surface, such as curves and points."""

    def value(name: str) -> Any:
        return prim.GetAttribute(name).Get(FIRST)

    if prim.IsA(UsdGeom.Mesh):
        names = "points", "faceVertexCounts", "faceVertexIndices", "holeIndices"
        points, counts, indices, holes = (np.array(value(name) or ()) for name in names)
        if not len(points) or not len(counts):
            return None
        if counts.min() < 0 or counts.sum() != len(indices) or not 0 <= indices.min() <= indices.max() < len(points):
            raise InputError(f"the faces of {prim.GetPath()} do not match its points. Export it again.")
        corners, faces = _triangulate(points[indices].astype(float), counts)
        kept = ~np.isin(faces, holes)
        corners, faces = corners[kept], faces[kept, None].repeat(3, 1)
        return Shape(points.astype(float), indices[corners], corners, faces) if kept.any() else None
    match prim.GetTypeName():
        case "Cube":
            solid = trimesh.creation.box([value("size")] * 3)
        case "Sphere":
            solid = trimesh.creation.icosphere(2, value("radius"))
        case "Plane":
            sides = [value("length"), value("width")] if value("axis") == "Y" else [value("width"), value("length")]
            sides = sides[::-1] if value("axis") == "X" else sides
            ring = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * [*sides, 0] / 2
            solid = trimesh.Trimesh(ring, [(0, 1, 2), (0, 2, 3)], process=False)
        case "Cylinder" | "Cone" | "Capsule" | "Cylinder_1" | "Capsule_1" as kind:
            radii = [value("radiusBottom"), value("radiusTop")] if "_" in kind else [value("radius")] * 2
            solid = _turned(radii[0], radii[1] * (kind != "Cone"), value("height"), kind.startswith("Capsule"))
        case _:
            return None
    points, vertices = np.roll(solid.vertices, {"X": 1, "Y": 2}.get(value("axis"), 0), 1), np.array(solid.faces)
    return Shape(points, vertices, vertices, 0 * vertices) if len(vertices) else None


def _turned(bottom: float, top: float, height: float, domed: bool) -> trimesh.Trimesh:
    """A solid of revolution about z, centred on the origin."""
    angles = np.linspace(0, np.pi / 2, 5 if domed else 2)
    end = np.column_stack([np.sin(angles), np.cos(angles) * domed])
    profile = np.vstack([(bottom * end + [0, height / 2]) * [1, -1], top * end[::-1] + [0, height / 2]])
    return trimesh.creation.revolve(profile, sections=_SIDES)


def _triangulate(corners: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Polygons as triangles [T, 3] of indices into `corners`, and the polygon [T] of each."""
    sizes = np.maximum(counts - 2, 0)
    faces, starts, firsts = np.repeat(np.arange(len(counts)), sizes), counts.cumsum() - counts, sizes.cumsum() - sizes
    second = starts[faces] + np.arange(len(faces)) - firsts[faces] + 1
    triangles = np.column_stack([starts[faces], second, second + 1])
    # A fan covers a polygon exactly unless one of its triangles is turned over.
    first, middle, last = corners[triangles].transpose(1, 0, 2)
    turns, normals = np.cross(middle - first, last - first), np.zeros((len(counts), 3))
    np.add.at(normals, faces, turns)
    for face in np.unique(faces[(turns * normals[faces]).sum(1) < 0]):
        ring = corners[starts[face] : starts[face] + counts[face]]
        triangles[firsts[face] : firsts[face] + sizes[face]] = starts[face] + _clip_ears(ring, normals[face])
    return triangles, faces


def _clip_ears(ring: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """[N - 2, 3]: the triangles of a concave polygon [N, 3]."""
    axis = np.abs(normal).argmax()
    flat = ring[:, (axis + 1) % 3] + 1j * np.sign(normal[axis]) * ring[:, (axis + 2) % 3]
    left, triangles, at = list(range(len(ring))), [], 0

    def is_ear(at: int) -> bool:
        a, b, c = (flat[left[(at + step) % len(left)]] for step in (-1, 0, 1))
        others = flat[left]
        others = others[(others != a) & (others != b) & (others != c)]
        sides = [((end - start).conjugate() * (others - start)).imag >= 0 for start, end in ((a, b), (b, c), (c, a))]
        return ((b - a).conjugate() * (c - a)).imag > 0 and not np.all(sides, 0).any()

    while len(left) > 2:
        at = next((own for own in range(at, at + len(left)) if is_ear(own)), at) % len(left)
        triangles.append((left[at - 1], left[at], left[(at + 1) % len(left)]))
        del left[at]
    return np.array(triangles)
