"""Any supported file as a scene."""

from pathlib import Path

from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.world.extrusion import extrude
from wayforge.world.importers.maps import read_movingai, read_ros_map
from wayforge.world.importers.placement import Units, Up
from wayforge.world.scene import Scene

_MAPS = {".yaml": read_ros_map, ".yml": read_ros_map, ".map": read_movingai}
_MESHES = (".glb", ".gltf", ".obj")
MAX_BYTES = 2 * 2**30
_LEAST_SPACE = 2.0  # square metres that the robot's centre must be able to roam


def import_scene(path: Path, body: Body, units: Units | None = None, up: Up | None = None) -> Scene:
    try:
        return _read(path, body, units, up)
    except InputError as error:
        raise InputError(f"cannot import {path}: {error}") from error


def _read(path: Path, body: Body, units: Units | None, up: Up | None) -> Scene:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError("there is no such file. Check the path.")
    if suffix not in (*_MAPS, *_MESHES):
        raise InputError(f"scenes are read from {', '.join([*_MESHES, *_MAPS])} files. For a ROS map, name its YAML.")
    if not path.stat().st_size:
        raise InputError("the file is empty. Export or copy it again.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError("the file is over the limit of 2 GiB. Decimate or crop it.")
    if suffix in _MAPS:
        if units or up:
            raise InputError("--units and --up are for meshes; a map states its own resolution. Leave them out.")
        return extrude(path.stem, _MAPS[suffix](path))
    from wayforge.world.importers.meshes import read_mesh

    scene = read_mesh(path, units, up)
    grid = scene.walkability(body.height)
    if grid.largest_space(body.radius) < _LEAST_SPACE:
        raise InputError(
            f"it has no floor with room for a robot of radius {body.radius:g} m. Add one, or check --units and --up."
        )
    return scene
