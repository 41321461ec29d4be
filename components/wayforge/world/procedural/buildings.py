"""A whole scene from a kind and a seed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from wayforge.contracts.errors import InputError
from wayforge.world.extrusion import extrude
from wayforge.world.procedural.builder import Builder
from wayforge.world.procedural.furnishing import Furnisher, room_name
from wayforge.world.procedural.kinds import FURNISHED, OUTDOORS, generated_name
from wayforge.world.procedural.layout import STYLES, floor_plan
from wayforge.world.procedural.materials import Palette
from wayforge.world.procedural.shell import approach, build_shell, hang_door
from wayforge.world.procedural.town import town
from wayforge.world.scene import Lighting, Named, Scene
from wayforge.world.walkability import OCCUPIED, Walkability


def generate_scene(kind: str, seed: int, furniture: str = "") -> Scene:
    """`furniture` is a folder of the user's models."""
    rng = np.random.default_rng([seed, *kind.encode()])
    if furniture:
        from wayforge.world.procedural.library import read_library
        from wayforge.world.procedural.mixing import MixingFurnisher

        if kind not in FURNISHED:
            raise InputError(f"a {kind} takes no furniture. Leave out +{furniture}, or use {', '.join(FURNISHED)}.")
        scene = _building(kind, rng, partial(MixingFurnisher, library=read_library(Path(furniture).expanduser())))
    elif kind in OUTDOORS:
        scene = town(kind, rng)
    else:
        scene = _floorplan(rng) if kind == "floorplan" else _building(kind, rng)
    return replace(scene, name=generated_name(kind, seed, furniture))


def _building(kind: str, rng: np.random.Generator, furnisher: Callable[..., Furnisher] = Furnisher) -> Scene:
    parts, palette = Builder(), Palette(rng, oddness=rng.choice([0.0, 0.0, 0.1, 0.4]))
    spaces, doors = floor_plan(STYLES[kind], rng)
    build_shell(parts, palette, spaces, doors, rng.uniform(*STYLES[kind].ceiling))
    for door in doors:
        if door.width < 1.15 and rng.random() < 0.6:
            hang_door(parts, palette, door, spaces)
    taken = [approach(door) for door in doors] + [leaf.bounds for leaf in parts.objects]
    rooms, lamps = [], []
    for rect, corridor in spaces:
        length, breadth = rect[2] - rect[0], rect[3] - rect[1]
        rooms.append(Named("corridor" if corridor else room_name(kind, length * breadth, rng.random()), rect))
        furnisher(parts, palette, rect, taken).furnish(rooms[-1].name)
        across, down, power = int(length / 5.5) + 1, int(breadth / 5.5) + 1, rng.uniform(0.25, 0.75)
        for i, j in np.ndindex(across, down):
            x, y = np.array([i, j]) + rng.uniform(0.3, 0.7, 2)
            lamps.append((rect[0] + x * length / across, rect[1] + y * breadth / down, power))
    lighting = Lighting(tuple(lamps), ambient=rng.uniform(0.4, 0.8), sun=rng.uniform(-np.pi, np.pi))
    return Scene(kind, parts.mesh(), parts.objects, rooms, lighting)


def _floorplan(rng: np.random.Generator) -> Scene:
    """A building as a 2-D laser would map it, scaled and askew, then raised the way an imported map is."""
    plan = _building(str(rng.choice(list(STYLES))), rng).walkability(rng.choice([0.3, 0.8]))
    blocked = np.pad(plan.cells == OCCUPIED, 2, constant_values=True)
    if rng.random() < 0.6:
        blocked = ndimage.rotate(blocked.view(np.uint8), rng.normal(0, 12), order=0, cval=1) > 0
    blocked |= ndimage.binary_dilation(
        rng.random(blocked.shape) < rng.choice([0, 1e-4]), iterations=int(rng.integers(1, 4))
    )
    cells = np.where(blocked, OCCUPIED, 0).astype(np.uint8)
    grid = Walkability(cells, plan.resolution * rng.uniform(1, 1.7), np.zeros(3))
    return extrude("floorplan", grid, Palette(rng, oddness=0.0) if rng.random() < 0.5 else None)
