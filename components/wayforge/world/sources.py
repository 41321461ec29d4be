"""Scenes by name: `home:7` is generated from its seed, and anything else is the folder of an imported one."""

from pathlib import Path

from wayforge.world.procedural.buildings import generate_scene
from wayforge.world.procedural.kinds import is_generated, recipe_of, region_of
from wayforge.world.scene import Scene, load_scene


def open_scene(source: str) -> Scene:
    whole, _ = region_of(source)
    if is_generated(whole):
        kind, seed, furniture = recipe_of(whole)
        return generate_scene(kind, int(seed), furniture)
    return load_scene(Path(whole))


def fingerprint_of(source: str, scene: Scene) -> str:
    """The scene's, and then the region if `source` names one."""
    return scene.fingerprint + source.removeprefix(region_of(source)[0])
