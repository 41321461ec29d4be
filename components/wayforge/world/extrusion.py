"""Raises a 2-D map into walls that cameras can see."""

import numpy as np

from wayforge.world.procedural.builder import planar_uv
from wayforge.world.procedural.materials import Material, Palette
from wayforge.world.procedural.textures import texture
from wayforge.world.scene import Mesh, Scene
from wayforge.world.walkability import OCCUPIED, Walkability

WALL_HEIGHT = 2.5
_FLOOR, _WALL = Material((176, 146, 112), "planks", 1, 1.6), Material((226, 228, 232), "plaster", 1, 1.5)


def extrude(name: str, grid: Walkability, palette: Palette | None = None) -> Scene:
    """A floor, and a wall along every edge of an occupied cell: what is seen is exactly what can be hit."""
    solid = np.pad(grid.cells == OCCUPIED, 1, constant_values=True)
    ends = grid.to_world(np.concatenate([_edges(solid), _edges(solid.T)[:, ::-1, ::-1]]))
    walls = np.concatenate(
        [ends[:, [0, 1, 1, 0]], np.broadcast_to([[0], [0], [WALL_HEIGHT], [WALL_HEIGHT]], (len(ends), 4, 1))], -1
    )
    rows, columns = grid.cells.shape
    floor = np.pad(grid.to_world(np.array([(0, 0), (columns, 0), (columns, rows), (0, rows)])), ((0, 0), (0, 1)))
    triangles = np.concatenate([floor[None], walls])[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3, 3)
    materials = (palette("floor"), palette("wall")) if palette else (_FLOOR, _WALL)
    which = (np.arange(len(triangles)) >= 2).astype(np.int32)
    mesh = Mesh(
        triangles,
        planar_uv(triangles - floor[0], np.array([material.scale for material in materials])[which]),
        np.array([material.colour for material in materials]).astype(np.uint8)[which],
        which,
        np.full(len(triangles), -1, np.int32),
        [texture(material.family, material.variant) for material in materials],
        one_sided=True,
    )
    return Scene(name, mesh, surveyed=grid)


def _edges(solid: np.ndarray) -> np.ndarray:
    """[N, 2, 2]: the longest runs of boundary along x in a padded mask, each with its solid side on the left."""
    runs = []
    for direction, boundary in ((1, solid[1:] & ~solid[:-1]), (-1, solid[:-1] & ~solid[1:])):
        y, x = np.nonzero(boundary[:, 1:] != boundary[:, :-1])
        runs.append(np.column_stack([x, y]).reshape(-1, 2, 2)[:, ::direction])
    return np.concatenate(runs)
