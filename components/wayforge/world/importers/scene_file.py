"""Any supported file as a scene."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.world.extrusion import extrude
from wayforge.world.importers.alignment import Alignment
from wayforge.world.importers.labels import Labels, read_labels
from wayforge.world.importers.maps import read_keep_out, read_movingai, read_ros_map
from wayforge.world.importers.nodes import MAX_TRIANGLES, Node
from wayforge.world.importers.objects import name_objects
from wayforge.world.importers.placement import METRES, Placement, Units, Up, place
from wayforge.world.importers.ply import read_splats
from wayforge.world.scene import Scene
from wayforge.world.walkability import PROHIBITED, WALKABLE

_MAPS = {".yaml": read_ros_map, ".yml": read_ros_map, ".map": read_movingai}
_MESHES, _STAGES = (".glb", ".gltf", ".obj"), (".usd", ".usda", ".usdc", ".usdz")
_SHAPES = (*_MESHES, *_STAGES, *_MAPS)
MAX_BYTES = 2 * 2**30
_COARSEST = 0.02  # m
_LEAST_SPACE = 2.0  # square metres that the robot's centre must be able to roam


class Collision(NamedTuple):
    """The mesh or map that gives splats their shape."""

    path: Path
    up: Up | None = None
    scale: float | None = None


def import_scene(
    path: Path,
    body: Body,
    units: Units | None = None,
    up: Up | None = None,
    *,
    scale: float | None = None,
    floor: float | None = None,
    collision: Collision | None = None,
    alignment: Alignment | None = None,
    labels: Path | None = None,
    keep_out: Path | None = None,
    outdoors: bool = False,
) -> Scene:
    """`units`, `up` and `scale`, which is the metres in a unit, describe `path`. `floor` picks a storey."""
    with _blaming(f"cannot import {path}"):
        if units and scale is not None:
            raise InputError("--units and --scale say the same thing. Give one.")
        if not all(own is None or 0 < own < np.inf for own in (scale, collision and collision.scale)):
            raise InputError("a scale is the metres in one unit of the file. Give a positive number.")
        metres, named = METRES[units] if units else scale, read_labels(labels) if labels else Labels()
        _check_file(path, (*_SHAPES, ".ply"))
        if path.suffix.lower() == ".ply":
            scene, nodes = _read_scan(path, body, up, metres, collision, alignment or Alignment(), outdoors, floor)
        elif collision or alignment not in (None, Alignment()):
            raise InputError("--collision, --transform, --yaw and --shift are for a PLY of splats. Leave them out.")
        else:
            scene, nodes, _ = _read_shape(path, body, up, metres, outdoors, floor)
        scene = replace(name_objects(scene, nodes, named), outdoors=outdoors)
        return _with_keep_out(scene, keep_out, body) if keep_out else scene


@contextmanager
def _blaming(subject: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error


def _check_file(path: Path, suffixes: tuple[str, ...]) -> None:
    if not path.is_file():
        raise InputError("there is no such file. Check the path.")
    if path.suffix.lower() not in suffixes:
        raise InputError(f"only {', '.join(suffixes)} files are read here. For a ROS map, name its YAML.")
    if not path.stat().st_size:
        raise InputError("the file is empty. Export or copy it again.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError("the file is over the limit of 2 GiB. Decimate or crop it.")


def _read_shape(
    path: Path, body: Body, up: Up | None, metres: float | None, outdoors: bool, floor: float | None
) -> tuple[Scene, list[Node], Placement]:
    suffix = path.suffix.lower()
    if suffix in _MAPS:
        if metres or up:
            raise InputError(
                "--units, --scale and --up are for meshes; a map states its own resolution. Leave them out."
            )
        if floor is not None:
            raise InputError("--floor is for meshes; a map has one storey. Leave it out.")
        grid = _MAPS[suffix](path)
        if sum(np.count_nonzero(np.diff(grid.cells, axis=axis)) for axis in (0, 1)) > MAX_TRIANGLES // 2:
            raise InputError(f"it is so speckled that its walls could pass {MAX_TRIANGLES:,} triangles. Despeckle it.")
        return extrude(path.stem, grid), [], Placement("z", 1.0, 0.0)
    if suffix in _STAGES:
        try:
            from wayforge.world.importers.usd import read_usd
        except ImportError as error:
            raise InputError(f"USD needs usd-core ({error}). Install it, or import on another machine.") from error
        model = read_usd(path)
    else:
        from wayforge.world.importers.meshes import read_mesh

        model = read_mesh(path)
    triangles, placement = place(
        model.mesh.triangles, metres, up or model.up, None if suffix == ".obj" else "y", model.metres, outdoors, floor
    )
    if (grain := model.grain * placement.metres) > _COARSEST:
        raise InputError(
            f"it lies so far from its origin that its float32 vertices were rounded to {100 * grain:.0f} cm. "
            "Export it about a nearby origin, or as OBJ."
        )
    if model.glass:
        warnings.warn(f"{path}: its glass is drawn opaque: {', '.join(model.glass):.200}", stacklevel=2)
    rooms = list(model.rooms) if placement[:2] == ("z", 1.0) else []
    mesh = replace(model.mesh, triangles=triangles)
    scene = Scene(path.stem, mesh, rooms=rooms, outdoors=outdoors, from_file=placement.matrix)
    if scene.walkability(body.height).largest_space(body.radius) < _LEAST_SPACE:
        raise InputError(
            f"it has no floor with room for a robot of radius {body.radius:g} m. Add one, or check --units and --up."
        )
    return scene, model.nodes, placement


def _read_scan(
    path: Path,
    body: Body,
    up: Up | None,
    metres: float | None,
    collision: Collision | None,
    alignment: Alignment,
    outdoors: bool,
    floor: float | None,
) -> tuple[Scene, list[Node]]:
    splats = read_splats(path)
    if not collision:
        raise InputError("splats have no surfaces to stand on or to hit. Give --collision, a mesh or map of the place.")
    try:
        _check_file(collision.path, _SHAPES)
        scene, nodes, placement = _read_shape(collision.path, body, collision.up, collision.scale, outdoors, floor)
    except InputError as error:
        cause = re.sub(r"--units(, --scale| m, cm, mm or in, or --scale)?", "--collision-scale", str(error))
        raise InputError(f"its collision file {collision.path}: {cause.replace('--up', '--collision-up')}") from error
    return replace(scene, name=path.stem, splats=splats.moved(alignment.matrix(placement, up, metres))), nodes


def _with_keep_out(scene: Scene, path: Path, body: Body) -> Scene:
    with _blaming(f"its keep-out mask {path}"):
        _check_file(path, (".yaml", ".yml"))
        scene = replace(scene, keep_out=read_keep_out(path))
        cells = scene.walkability(body.height).cells
        if not (cells == PROHIBITED).any() or not (cells == WALKABLE).any():
            share = "all" if (cells == PROHIBITED).any() else "none"
            raise InputError(f"it marks {share} of the floor. Check its `origin`, `resolution` and `negate`.")
    return scene
