"""The one scene type, generated or imported, and its folder on disk."""

import hashlib
import json
import tempfile
import zipfile
import zlib
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.world.footprint import derive_walkability
from wayforge.world.walkability import Walkability

FORMAT_VERSION = 1
_MESH_ARRAYS = ("triangles", "uv", "colour", "texture", "instance")


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangle soup in metres, Z up, with the floor at z = 0."""

    triangles: np.ndarray
    """[T, 3, 3] float64."""
    uv: np.ndarray
    """[T, 3, 2]; textures repeat, and v runs down the picture."""
    colour: np.ndarray
    """[T, 3] uint8; multiplies the texture."""
    texture: np.ndarray
    """[T]: an index into `textures`, or -1."""
    instance: np.ndarray
    """[T]: an index into the scene's objects, or -1 for the building."""
    textures: list[np.ndarray]
    one_sided: bool = False
    """Every triangle is known to face outwards, so its back need not be drawn."""

    def joined(self, other: "Mesh", first_instance: int) -> "Mesh":
        """Both meshes. `other` has a texture and an object for every triangle; its objects are numbered anew."""
        other = replace(other, texture=other.texture + len(self.textures), instance=other.instance + first_instance)
        arrays = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in _MESH_ARRAYS}
        return Mesh(**arrays, textures=self.textures + other.textures, one_sided=self.one_sided and other.one_sided)


@dataclass(frozen=True)
class Named:
    """An object or a room, with its bounds (x0, y0, x1, y1)."""

    name: str
    bounds: tuple[float, float, float, float]
    colour: str = ""


@dataclass(frozen=True)
class Lighting:
    lamps: tuple[tuple[float, float, float], ...] = ()
    """(x, y, power) on the ceiling. With none, lamps hang on a regular grid."""
    ambient: float = 0.6
    sun: float = 0.6
    """The direction that shades upright faces, in radians."""
    sky: tuple[int, int, int] = (205, 215, 228)


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    mesh: Mesh
    objects: list[Named] = field(default_factory=list)
    rooms: list[Named] = field(default_factory=list)
    lighting: Lighting = Lighting()
    surveyed: Walkability | None = None
    """The map that the scene was made from, if it was."""

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same shape, whatever the scene is called or painted."""
        return hashlib.sha256(np.rint(self.mesh.triangles * 1000).astype(np.int64).tobytes()).hexdigest()[:16]

    def walkability(self, robot_height: float) -> Walkability:
        return self.surveyed or derive_walkability(self.mesh.triangles, robot_height)


def save_scene(scene: Scene, folder: Path) -> None:
    """Write `folder/scene.npz` atomically. Other files in the folder stay."""
    arrays = {name: getattr(scene.mesh, name) for name in _MESH_ARRAYS}
    arrays |= {f"texture_{index}": texture for index, texture in enumerate(scene.mesh.textures)}
    if scene.surveyed:
        arrays |= asdict(scene.surveyed)
    header = {
        "format_version": FORMAT_VERSION,
        "name": scene.name,
        "textures": len(scene.mesh.textures),
        "one_sided": scene.mesh.one_sided,
        "objects": [asdict(item) for item in scene.objects],
        "rooms": [asdict(room) for room in scene.rooms],
        "lighting": asdict(scene.lighting),
    }
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".saving-") as scratch:
        np.savez_compressed(Path(scratch, "scene.npz"), header=json.dumps(header), **arrays)
        Path(scratch, "scene.npz").replace(folder / "scene.npz")


def load_scene(folder: Path) -> Scene:
    path = folder / "scene.npz"
    if not path.is_file():
        raise InputError(f"{folder} is not a scene folder: it has no scene.npz. Make one with `wayforge scene import`.")
    try:
        with np.load(path) as stored:
            header = json.loads(stored["header"].item())
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} has scene format {header['format_version']}. Upgrade Wayforge to read it.")
            textures = [stored[f"texture_{index}"] for index in range(header["textures"])]
            mesh = Mesh(
                **{name: stored[name] for name in _MESH_ARRAYS}, textures=textures, one_sided=header["one_sided"]
            )
            surveyed = None
            if "cells" in stored:
                surveyed = Walkability(stored["cells"], float(stored["resolution"]), stored["origin"])
    except (EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Import the scene again.") from error
    objects, rooms = ([Named(**item) for item in header[kind]] for kind in ("objects", "rooms"))
    return Scene(header["name"], mesh, objects, rooms, Lighting(**header["lighting"]), surveyed)
