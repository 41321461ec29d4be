"""What every mesh reader returns: triangles in the file's own frame, and the nodes that they came from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.world.importers.placement import Up
from wayforge.world.scene import Mesh, Named

MAX_TRIANGLES = 10_000_000
GREY = (200, 200, 200)
_LARGEST_TEXTURE = 1024


class Node(NamedTuple):
    path: tuple[str, ...]
    """Its ancestors' names, then its own."""
    whole: int = 0
    """How many of these name what the file says is one object. 0 if it does not say."""
    label: str = ""
    """That object's class and colour, if the file states them."""
    colour: str = ""


class Part(NamedTuple):
    """Triangles of one node and one picture. The arrays are those of `Mesh`."""

    node: Node
    triangles: np.ndarray
    uv: np.ndarray
    colour: np.ndarray
    picture: Any


class Model(NamedTuple):
    mesh: Mesh
    """Its `instance` indexes `nodes`."""
    nodes: list[Node]
    up: Up | None = None
    """This and the metres in a unit, if the file states them."""
    metres: float | None = None
    rooms: tuple[Named, ...] = ()
    grain: float = 0.0
    """The coarsest step between the positions that the file can store, in its units."""
    glass: tuple[str, ...] = ()
    """The materials that the file says are see-through."""


def grain_of(points: np.ndarray, matrix: np.ndarray) -> float:
    """Of float32 points under a transform."""
    return float(np.spacing(np.float32(np.abs(points).max(initial=0))) * np.abs(matrix[:3, :3]).max())


def check_count(triangles: int) -> None:
    if not 0 < triangles <= MAX_TRIANGLES:
        raise InputError(
            f"it has {triangles:,} triangles, and a scene needs 1 to {MAX_TRIANGLES:,}. Export a mesh of that size."
        )


def assemble(parts: Sequence[Part]) -> Model:
    sizes = [len(part.triangles) for part in parts]
    check_count(sum(sizes))
    triangles, uv, colours = (np.concatenate([part[field] for part in parts]) for field in (1, 2, 3))
    if not np.isfinite(triangles).all():
        raise InputError("some of its vertices are not finite. Clean the mesh, and export it again.")
    pictures = {id(part.picture): part.picture for part in parts if part.picture is not None}
    sheets = {key: number for number, key in enumerate(pictures)}
    texture = np.repeat([sheets.get(id(part.picture), -1) for part in parts], sizes).astype(np.int32)
    instance = np.repeat(np.arange(len(parts), dtype=np.int32), sizes)
    mesh = Mesh(triangles, np.nan_to_num(uv), colours, texture, instance, [*map(_pixels, pictures.values())])
    return Model(mesh, [part.node for part in parts])


def _pixels(picture: Any) -> np.ndarray:
    try:
        picture = picture.convert("RGB")
    except OSError as error:
        raise InputError(f"one of its textures is damaged ({error}). Export or copy it again.") from error
    picture.thumbnail((_LARGEST_TEXTURE, _LARGEST_TEXTURE))
    return np.asarray(picture)
