"""The truth about one traverse episode, which only its expert and its judge may read."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from wayforge.planning.distance import DistanceField
from wayforge.planning.field import CostField
from wayforge.planning.route import Route, headings
from wayforge.robots.g1.config import Humanoid
from wayforge.robots.g1.editing import Reference, reference_motion
from wayforge.robots.g1.robot import Touch
from wayforge.tasks.course import Course
from wayforge.tasks.site import Site
from wayforge.tasks.traverse import LONGEST, Traversal
from wayforge.world.solids import Voxels

NEAR_THE_ROUTE = 1.5  # m


class Surroundings:
    """The building is solid to `reach` metres beyond the rectangle that holds the route."""

    def __init__(self, site: Site, episode: Traversal, reach: float = NEAR_THE_ROUTE) -> None:
        self.episode, self.course, self.route = episode, Course(site, episode.obstacles), Route(np.array(episode.route))
        self.voxels = Voxels.around(site.scene.mesh.triangles, self.route.points, reach)

    @cached_property
    def boxes(self) -> np.ndarray:
        """[N, 7]: the obstacles' parts, then the building."""
        return np.vstack([self.course.boxes, self.voxels.boxes()])

    def describe(self, touch: Touch) -> dict:
        """When, with which link, and what was touched: an obstacle's `name` and `kind`, or the building."""
        name = kind = "building"
        if touch.box < len(self.course.owners):
            obstacle = self.episode.obstacles[self.course.owners[touch.box]]
            name, kind = obstacle.name, obstacle.kind
        return {"time": round(touch.time, 2), "link": touch.link, "name": name, "kind": kind}

    def reference(self, robot: Humanoid) -> Reference:
        """The expert's motion."""
        field = DistanceField(self.voxels, self.course.boxes, self.route)
        return reference_motion(field, headings(self.route, self.course.clearance), self.episode.start[2], robot)

    def to_goal(self, points: np.ndarray) -> np.ndarray:
        """d_G: the geodesic from points [N, 2] to the goal, over bars, under beams and through gaps."""
        nodes, costs = CostField(self.course.passable, self.route.points[-1], 0.1, 0, 2 * LONGEST).nodes()
        gaps, nearest = KDTree(nodes).query(points)
        return costs[nearest] + gaps
