"""A folder of the user's own furniture, in glTF. Models are read when first drawn, and then kept."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import fast_simplification
import numpy as np
from PIL import Image
from pydantic import BaseModel, TypeAdapter, ValidationError
from scipy.spatial import KDTree

from wayforge.contracts.errors import InputError
from wayforge.settings import explain
from wayforge.world.colouring import colour_word, surface_colours
from wayforge.world.footprint import bounds
from wayforge.world.importers.meshes import read_mesh
from wayforge.world.naming import BUILDING, spoken_name
from wayforge.world.procedural.furniture import CATALOGUE
from wayforge.world.scene import Mesh

MOST_TRIANGLES = 1500
_FEWEST_SIMPLIFIED = 48  # triangles; a smaller part is kept whole
_LARGEST_TEXTURE = 128
_SMALLEST, _LARGEST = 0.05, 5.0  # m: beyond these, a model is not in metres
_KINDS = {
    "table": "dining table",
    "shelf": "bookcase",
    "shelves": "bookcase",
    "cupboard": "dresser",
    "sideboard": "dresser",
    "cabinet": "counter",
    "crate": "box",
    "sink": "washbasin",
}


class Entry(NamedTuple):
    path: Path
    name: str
    kind: str
    """The generator's piece that it can replace, if there is one."""


class Shape(NamedTuple):
    mesh: Mesh
    """Centred on the origin, on the floor, with its back towards -y. Every triangle has a texture."""
    size: tuple[float, float, float]
    colour: str


class _Listed(BaseModel):
    file: str
    name: str


def read_library(folder: Path) -> list[Entry]:
    files = sorted(
        path for path in folder.rglob("*") if path.suffix.lower() in (".glb", ".gltf") and path.name[0] != "."
    )
    if not files:
        cause = "has no .glb or .gltf files" if folder.is_dir() else "is not a folder"
        raise InputError(f"the furniture {folder} {cause}. Name a folder of glTF models.")
    listed = _catalogue(folder, files)
    return [_entry(path, listed.get(path, path.stem)) for path in files]


def _catalogue(folder: Path, files: list[Path]) -> dict[Path, str]:
    path = folder / "catalog.json"
    if not path.is_file():
        return {}
    try:
        rows = _LISTING.validate_json(path.read_text("utf-8-sig", "replace"))
    except ValidationError as error:
        raise InputError(
            f"{path} must be a list of models, each with a `file` and a `name`. {explain(error)}"
        ) from error
    names = {folder / row.file: row.name for row in rows}
    if absent := sorted(names.keys() - set(files)):
        raise InputError(f"{path} lists {absent[0]}, which is not a model in that folder. Correct or remove the entry.")
    return names


_LISTING = TypeAdapter(list[_Listed])


@lru_cache(maxsize=4096)
def _entry(path: Path, title: str) -> Entry:
    # Here, unlike among a scene's nodes, a bare `box` or `cone` means what it says.
    name = spoken_name(f"{title} model").replace(BUILDING, "")
    noun = name.rpartition(" ")[2]
    return Entry(path, name, name if name in CATALOGUE else noun if noun in CATALOGUE else _KINDS.get(noun, ""))


def shape_of(path: Path) -> Shape:
    return _load(path, path.stat().st_ctime_ns)


@lru_cache(maxsize=1024)
def _load(path: Path, _changed: int) -> Shape:
    try:
        mesh = read_mesh(path).mesh
    except InputError as error:
        raise InputError(f"cannot use the furniture {path}: {error}") from error
    mesh = replace(mesh, triangles=mesh.triangles[..., [0, 2, 1]] * [-1, 1, 1])  # glTF has y up and its front at +z
    if not _SMALLEST <= (longest := np.ptp(bounds(mesh.triangles), axis=0).max()) <= _LARGEST:
        raise InputError(f"cannot use the furniture {path}: it is {longest:.4g} m long. Export it in metres.")
    colour = colour_word(surface_colours(mesh))
    mesh = _simplified(mesh) if len(mesh.triangles) > MOST_TRIANGLES else mesh
    low, high = bounds(mesh.triangles)
    pictures = [*map(_small, mesh.textures), np.full((1, 1, 3), 255, np.uint8)]
    mesh = replace(
        mesh,
        triangles=mesh.triangles - [*(low + high)[:2] / 2, low[2]],
        texture=mesh.texture % len(pictures),
        instance=0 * mesh.instance,
        textures=pictures,
    )
    return Shape(mesh, tuple((high - low).tolist()), colour)


def _small(texture: np.ndarray) -> np.ndarray:
    picture = Image.fromarray(texture)
    picture.thumbnail((_LARGEST_TEXTURE, _LARGEST_TEXTURE))
    return np.asarray(picture)


def _simplified(mesh: Mesh) -> Mesh:
    """Part by part, so that materials keep their borders. A new triangle takes its look from the nearest old one."""
    share, corners, sources = MOST_TRIANGLES / len(mesh.triangles), [], []
    for part in np.unique(mesh.instance):
        faces = np.flatnonzero(mesh.instance == part)
        old = new = mesh.triangles[faces]
        if len(faces) > _FEWEST_SIMPLIFIED:
            points, index = np.unique(old.reshape(-1, 3).round(5), axis=0, return_inverse=True)
            target = max(int(share * len(faces)), _FEWEST_SIMPLIFIED)
            points, index = fast_simplification.simplify(points, index.reshape(-1, 3), target_count=target)
            new = points[index].clip(*bounds(old))
            faces = faces[KDTree(old.mean(1)).query(new.mean(1))[1]]
        corners.append(new)
        sources.append(faces)
    triangles, nearest = np.concatenate(corners), mesh.only(np.concatenate(sources))
    edges, origins = nearest.triangles[:, 1:] - nearest.triangles[:, :1], nearest.triangles[:, :1]
    uv = nearest.uv[:, :1] + (triangles - origins) @ np.linalg.pinv(edges, 1e-4) @ (
        nearest.uv[:, 1:] - nearest.uv[:, :1]
    )
    return replace(nearest, triangles=triangles, uv=uv)
