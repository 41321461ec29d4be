"""Scenes by name: `home:7` is generated from its seed, and anything else is the folder of an imported one."""

from pathlib import Path

from wayforge.world.procedural.buildings import generate_scene
from wayforge.world.procedural.kinds import is_generated
from wayforge.world.scene import Scene, load_scene


def open_scene(source: str) -> Scene:
    if is_generated(source):
        kind, seed = source.split(":")
        return generate_scene(kind, int(seed))
    return load_scene(Path(source))
