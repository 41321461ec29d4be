"""glTF, GLB and OBJ, read by trimesh."""

import io
import json
import re
import warnings
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import trimesh

from wayforge.contracts.errors import InputError
from wayforge.files import beside
from wayforge.world.importers import gltf
from wayforge.world.importers.nodes import GREY, Model, Node, Part, assemble, check_count, grain_of

_Loaded = tuple[trimesh.Scene, list[str]]  # and the names of its glass


class _Folder(trimesh.resolvers.FilePathResolver):
    """Hands trimesh the files beside a scene and no others, and notes those that it could not."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.folder, self.missing, self.embedded = path.parent.resolve(), list[str](), b""

    def get(self, name: str) -> bytes:
        if name == gltf.EMBEDDED:
            return self.embedded
        if found := beside(self.folder, unquote(name.strip())):
            return found.read_bytes()
        self.missing.append(name)
        raise FileNotFoundError(f"{name} is not in its folder")


def read_mesh(path: Path) -> Model:
    folder, is_obj = _Folder(path), path.suffix.lower() == ".obj"
    try:
        loaded, glass = (_load_obj if is_obj else _load_gltf)(path, folder)
    except InputError:
        raise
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
    check_count(sum(len(geometry.faces) for *_, geometry in nodes))
    parts, grain = [], 0.0
    for node, matrix, geometry in sorted(nodes, key=lambda entry: str(entry[0])):
        faces, names = np.asarray(geometry.faces), _lineage(loaded.graph, node)
        own = Node(names[:-1] if geometry.metadata.get("from_gltf_primitive") and names[1:] else names)
        corners = trimesh.transform_points(geometry.vertices, matrix)[faces]
        parts.append(Part(own, corners, *_appearance(geometry.visual, faces)))
        grain = max(grain, 0 if is_obj else grain_of(geometry.vertices, matrix))
    if folder.missing:
        warnings.warn(
            f"{path}: {', '.join(sorted(set(folder.missing)))} not found in its folder; drawn without", stacklevel=2
        )
    return assemble(parts)._replace(grain=grain, glass=tuple(glass))


def _load_obj(path: Path, folder: _Folder) -> _Loaded:
    _refuse_half_a_line(path)
    return trimesh.load_scene(path, resolver=folder, process=False, split_objects=True), []


def _load_gltf(path: Path, folder: _Folder) -> _Loaded:
    header, folder.embedded = gltf.unpack(path.read_bytes())
    gltf.refuse_unread(header)
    gltf.spell_out_instances(header, folder.get)
    text = io.BytesIO(json.dumps(header).encode())
    return trimesh.load_scene(text, "gltf", folder, process=False), gltf.see_through(header)


def _lineage(graph: Any, node: Any) -> tuple[str, ...]:
    """The names from the root down to a node, each up to any `#` or `/`."""
    chain = [node]
    while (parent := graph.transforms.parents.get(chain[0])) not in (None, graph.base_frame, *chain):
        chain.insert(0, parent)
    return tuple(re.split("[#/]", str(name))[0] for name in chain)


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
        colour = visual.face_colors[:, :3] if visual.defined else GREY
    return uv, np.broadcast_to(colour, (len(faces), 3)).astype(np.uint8), picture
