"""A site with obstacles in it: the scene that cameras see, its maps, and its solids."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from wayforge.contracts.frames import to_body
from wayforge.planning.astar import plan_route
from wayforge.planning.route import CLEARANCE_DECAY, Route
from wayforge.tasks.site import Site
from wayforge.world.procedural.obstacles import Obstacle, draw_obstacles
from wayforge.world.scene import Scene
from wayforge.world.solids import plan_distance
from wayforge.world.walkability import CLEARANCE_CAP, OCCUPIED, PROHIBITED, WALKABLE, Walkability

CLEARANCE_WEIGHT = 12.0  # lambda of eq. 1, in steps
_LOW, _HIGH = 0.2, 0.9  # m: what has no part between these heights can be stepped over or ducked under


class Course:
    def __init__(self, site: Site, obstacles: tuple[Obstacle, ...]) -> None:
        self.site, self.obstacles = site, obstacles
        self._parts = draw_obstacles(obstacles, max(site.scene.mesh.triangles[..., 2].max(), 2.4))
        self.boxes, self.owners = self._parts.boxes()
        """Exact boxes, and the obstacle that each belongs to."""
        self.colours = [drawn.colour for drawn in self._parts.objects]
        centres, half_heights = self.boxes[:, 2], self.boxes[:, 5]
        self._standing = self.boxes[(centres - half_heights < _HIGH) & (centres + half_heights > _LOW)]

    @cached_property
    def scene(self) -> Scene:
        plain = self.site.scene
        if not self.obstacles:
            return plain
        mesh = plain.mesh.joined(self._parts.mesh(), len(plain.objects))
        return replace(
            plain, mesh=mesh, objects=plain.objects + self._parts.objects, surveyed=plain.surveyed and self.grid
        )

    @cached_property
    def grid(self) -> Walkability:
        """The site's map, with bars and beams prohibited and all else of the obstacles occupied."""
        grid = self.site.grid
        cells = grid.cells.copy()
        for boxes, value in ((self.boxes, PROHIBITED), (self._standing, OCCUPIED)):
            for box in boxes:
                window, centres = _cells_near(grid, box[:2], np.hypot(box[3], box[4]))
                covered = plan_distance(box[None], centres, 1.0) < grid.resolution * 0.71
                cells[window][covered] = np.maximum(cells[window][covered], value)
        return replace(grid, cells=cells)

    @cached_property
    def passable(self) -> Walkability:
        """The map as a humanoid's planner reads it: bars and beams are free, and a gap is as wide as its disc."""
        if not len(self._standing):
            return self.site.grid
        grid, plain = self.grid, self.site.grid.cells
        cells = np.where(grid.cells == OCCUPIED, OCCUPIED, plain)
        for gap in (obstacle for obstacle in self.obstacles if obstacle.kind == "sidle"):
            window, centres = _cells_near(grid, np.array(gap.pose[:2]), 1.0)
            half = gap.depth / 2 + 2 * grid.resolution, self.site.body.radius + 1.5 * grid.resolution
            opened = (np.abs(to_body(np.array(gap.pose), centres)) < half).all(-1) & (plain[window] == WALKABLE)
            cells[window][opened] = WALKABLE
        return replace(grid, cells=cells)

    def clearance(self, points: np.ndarray) -> np.ndarray:
        """Metres from points [..., 2] to the building or to a part of an obstacle that must be walked round."""
        grid = self.site.grid
        x, y = np.moveaxis(grid.to_grid(points) - 0.5, -1, 0)
        building = ndimage.map_coordinates(grid.room, [y, x], order=1) * grid.resolution
        return np.minimum(building, plan_distance(self._standing, points, CLEARANCE_CAP))

    def plan(self, start: np.ndarray, goal: np.ndarray) -> Route:
        """A* with the clearance cost of TANGO's eq. 1, smoothed."""
        points = plan_route(self.passable, start, goal, self.site.body.radius, CLEARANCE_WEIGHT, CLEARANCE_DECAY)
        return Route(points).relaxed(self.clearance)


def _cells_near(grid: Walkability, point: np.ndarray, reach: float) -> tuple[tuple[slice, slice], np.ndarray]:
    """A window of the grid around a point, and the world positions [rows, columns, 2] of its cells' centres."""
    centre, cells = grid.to_grid(point), reach / grid.resolution + 2
    west, south = np.maximum(centre - cells, 0).astype(int)
    east, north = np.minimum(centre + cells, grid.cells.shape[::-1]).astype(int)
    centres = np.stack(np.meshgrid(np.arange(west, east), np.arange(south, north)), -1) + 0.5
    return (slice(south, north), slice(west, east)), grid.to_world(centres)
