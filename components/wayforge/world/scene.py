"""The one scene type, generated or imported, and its folder on disk."""

import hashlib
import json
import zipfile
import zlib
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.files import replacing
from wayforge.world.footprint import RESOLUTION, derive_walkability
from wayforge.world.splats import SPLAT_ARRAYS, Splats
from wayforge.world.walkability import PROHIBITED, WALKABLE, Walkability

FORMAT_VERSION = 2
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

    def only(self, faces: np.ndarray) -> "Mesh":
        """The triangles that a mask or an index selects."""
        return replace(self, **{name: getattr(self, name)[faces] for name in _MESH_ARRAYS})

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
class Shop:
    name: str
    entrance: tuple[float, float, float, float]
    """The doorway's two ends on the ground, (x0, y0, x1, y1), from left to right for someone who faces it."""
    sign: int
    """The object that bears its name."""
    letter_height: float = 0.75


@dataclass(frozen=True)
class Crosswalk:
    bounds: tuple[float, float, float, float]
    lamps: tuple[tuple[float, float, float], ...]
    """Where its signals are."""
    phase: float
    """The share of a cycle by which its signal is ahead of the scene's clock."""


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
    keep_out: Walkability | None = None
    """A mask on a grid of its own: floor under any cell that is not `WALKABLE` is prohibited."""
    outdoors: bool = False
    shops: list[Shop] = field(default_factory=list)
    crosswalks: list[Crosswalk] = field(default_factory=list)
    splats: Splats | None = None
    """What cameras see, in a scan. The mesh then gives only collisions, depth and instance ids."""
    from_file: np.ndarray | None = None
    """[4, 4]: from the frame of the mesh that was imported to the scene's."""

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same shape, whatever the scene is called or painted."""
        return hashlib.sha256(np.rint(self.mesh.triangles * 1000).astype(np.int64).tobytes()).hexdigest()[:16]

    def walkability(self, robot_height: float) -> Walkability:
        grid = self.surveyed or derive_walkability(self.mesh.triangles, robot_height, RESOLUTION * (1 + self.outdoors))
        if not self.keep_out:
            return grid
        grid = grid.refined()
        barred = (grid.cells == WALKABLE) & grid.under(self.keep_out)
        return replace(grid, cells=np.where(barred, np.uint8(PROHIBITED), grid.cells))


def save_scene(scene: Scene, folder: Path) -> None:
    """Write `folder/scene.npz` atomically. Other files in the folder stay."""
    arrays = {name: getattr(scene.mesh, name) for name in _MESH_ARRAYS}
    arrays |= {f"texture_{index}": texture for index, texture in enumerate(scene.mesh.textures)}
    if scene.surveyed:
        arrays |= asdict(scene.surveyed)
    if scene.keep_out:
        arrays |= {f"keep_out_{name}": value for name, value in asdict(scene.keep_out).items()}
    if scene.splats:
        arrays |= {f"splat_{name}": getattr(scene.splats, name) for name in SPLAT_ARRAYS}
    if scene.from_file is not None:
        arrays["from_file"] = scene.from_file
    header = {
        "format_version": FORMAT_VERSION,
        "name": scene.name,
        "textures": len(scene.mesh.textures),
        "one_sided": scene.mesh.one_sided,
        "objects": [asdict(item) for item in scene.objects],
        "rooms": [asdict(room) for room in scene.rooms],
        "lighting": asdict(scene.lighting),
        "outdoors": scene.outdoors,
        "shops": [asdict(shop) for shop in scene.shops],
        "crosswalks": [asdict(crosswalk) for crosswalk in scene.crosswalks],
        "scanned_objects": scene.splats and scene.splats.scanned_objects,
    }
    with replacing(folder / "scene.npz") as file:
        np.savez_compressed(file, header=json.dumps(header), **arrays)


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
            surveyed, keep_out = (
                Walkability(stored[f"{kind}cells"], float(stored[f"{kind}resolution"]), stored[f"{kind}origin"])
                if f"{kind}cells" in stored
                else None
                for kind in ("", "keep_out_")
            )
            scan = {name: stored[f"splat_{name}"] for name in SPLAT_ARRAYS if "splat_positions" in stored}
            from_file = stored.get("from_file")
    except (EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Import the scene again.") from error
    objects, rooms = ([Named(**item) for item in header[kind]] for kind in ("objects", "rooms"))
    return Scene(
        header["name"],
        mesh,
        objects,
        rooms,
        Lighting(**header["lighting"]),
        surveyed,
        keep_out,
        header.get("outdoors", False),
        [Shop(**shop) for shop in header.get("shops", ())],
        [Crosswalk(**crosswalk) for crosswalk in header.get("crosswalks", ())],
        Splats(**scan, scanned_objects=header["scanned_objects"]) if scan else None,
        from_file,
    )
