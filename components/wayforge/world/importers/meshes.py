"""glTF, GLB and OBJ, read by trimesh."""

import re
import warnings
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import trimesh

from wayforge.contracts.errors import InputError
from wayforge.world.footprint import bounds
from wayforge.world.importers.placement import Units, Up, place
from wayforge.world.scene import Mesh, Named, Scene

MAX_TRIANGLES = 10_000_000
_LARGEST_TEXTURE = 1024
_GREY = (200, 200, 200)


class _Folder(trimesh.resolvers.FilePathResolver):
    """Hands trimesh the files beside a scene and no others, and notes those that it could not."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.folder, self.missing = path.parent.resolve(), list[str]()

    def get(self, name: str) -> bytes:
        written = Path(unquote(name.strip()).replace("\\", "/"))
        for candidate in (self.folder / written, self.folder / written.name):
            if candidate.resolve().is_relative_to(self.folder) and candidate.is_file():
                return candidate.read_bytes()
        self.missing.append(name)
        raise FileNotFoundError(f"{name} is not in its folder")


def read_mesh(path: Path, units: Units | None, up: Up | None) -> Scene:
    folder = _Folder(path)
    if path.suffix.lower() == ".obj":
        _refuse_half_a_line(path)
    try:
        loaded = trimesh.load_scene(path, resolver=folder, process=False, split_objects=True)
    except Exception as error:  # trimesh passes on whatever its parsers raise
        raise InputError(
            f"it cannot be parsed ({error!s:.200}). It may be cut short; export or copy it again."
        ) from error
    nodes = [(node, *loaded.graph[node]) for node in loaded.graph.nodes_geometry]
    nodes = [
        (node, matrix, loaded.geometry[key])
        for node, matrix, key in nodes
        if len(getattr(loaded.geometry[key], "faces", ()))
    ]
    count = sum(len(geometry.faces) for *_, geometry in nodes)
    if not 0 < count <= MAX_TRIANGLES:
        raise InputError(
            f"it has {count:,} triangles, and a scene needs 1 to {MAX_TRIANGLES:,}. Export a mesh of that size."
        )

    pictures: dict[int, tuple[int, Any]] = {}
    names: dict[str, int] = {}
    parts = []
    for node, matrix, geometry in sorted(nodes, key=lambda entry: str(entry[0])):
        faces = np.asarray(geometry.faces)
        uv, colour, picture = _appearance(geometry.visual, faces)
        sheet = -1 if picture is None else pictures.setdefault(id(picture), (len(pictures), picture))[0]
        instance = names.setdefault(re.split("[#/]", str(node))[0], len(names))
        corners = trimesh.transform_points(geometry.vertices, matrix)[faces]
        parts.append(
            (corners, uv, colour, np.full(len(faces), sheet, np.int32), np.full(len(faces), instance, np.int32))
        )
    triangles, uv, colours, sheets, instances = (np.concatenate(column) for column in zip(*parts, strict=True))
    if not np.isfinite(triangles).all():
        raise InputError("some of its vertices are not finite. Clean the mesh, and export it again.")
    triangles = place(triangles, units, up, conventional_up=None if path.suffix.lower() == ".obj" else "y")
    if folder.missing:
        warnings.warn(
            f"{path}: {', '.join(sorted(set(folder.missing)))} not found in its folder; drawn without", stacklevel=2
        )

    order = np.argsort(instances, kind="stable")
    corners_of = (bounds(triangles[own]) for own in np.split(order, np.cumsum(np.bincount(instances))[:-1]))
    objects = [
        Named(name, (low[0], low[1], high[0], high[1])) for name, (low, high) in zip(names, corners_of, strict=True)
    ]
    textures = [_pixels(picture) for _, picture in pictures.values()]
    return Scene(path.stem, Mesh(triangles, np.nan_to_num(uv), colours, sheets, instances, textures), objects)


def _refuse_half_a_line(path: Path) -> None:
    """OBJ has no length field, and trimesh would read what there is of a truncated one."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4096, 0))
        kind, *fields = file.read().rpartition(b"\n")[2].split() or [b""]
    uneven = len({field.count(b"/") for field in fields}) > 1
    if len(fields) < {b"f": 3, b"v": 3, b"vn": 3, b"vt": 2}.get(kind, 0) or (kind == b"f" and uneven):
        raise InputError("its last line is cut short. Export or copy it again.")


def _appearance(visual: Any, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
    """Each face's texture coordinates and colour, and the picture, if there is one."""
    uv, picture = np.zeros((len(faces), 3, 2), np.float32), None
    if visual.kind == "texture":
        material = visual.material
        if isinstance(material, trimesh.visual.material.PBRMaterial):
            picture, factor = material.baseColorTexture, material.baseColorFactor
            colour = (255, 255, 255) if factor is None else 255 * (factor[:3] / 255) ** (1 / 2.2)  # glTF's is linear
        else:
            picture = material.image
            colour = material.diffuse[:3] if picture is None else (255, 255, 255)
        if picture is not None and visual.uv is not None and len(visual.uv) > faces.max():
            uv[:] = visual.uv[faces][..., :2] * [1, -1] + [0, 1]
        else:
            picture = None
        if (painted := visual.vertex_attributes.get("color")) is not None:
            colour = trimesh.visual.color.to_rgba(painted)[faces, :3].mean(1) / 255 * colour
    else:
        colour = visual.face_colors[:, :3] if visual.defined else _GREY
    return uv, np.broadcast_to(colour, (len(faces), 3)).astype(np.uint8), picture


def _pixels(picture: Any) -> np.ndarray:
    try:
        picture = picture.convert("RGB")
    except OSError as error:
        raise InputError(f"one of its textures is damaged ({error}). Export or copy it again.") from error
    picture.thumbnail((_LARGEST_TEXTURE, _LARGEST_TEXTURE))
    return np.asarray(picture)
