"""Traverse (TANGO 3.1 and Appendix D): follow an instruction through clutter, on a G1, and stop at its end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.planning.field import CostField
from wayforge.planning.route import Route
from wayforge.robots.g1.config import HEIGHT
from wayforge.tasks.clutter import CLEAR_OF_ROUTES, SHARES, distance_to, place
from wayforge.tasks.course import Course
from wayforge.tasks.site import Site
from wayforge.tasks.traverse_words import describe
from wayforge.world.procedural.obstacles import BEHAVIOURS, Behaviour, Obstacle

BODY = Body(radius=0.35, height=HEIGHT)  # the disc that the walking G1's routes are planned for
SHORTEST, LONGEST, SHORTEST_IN_A_SMALL_SCENE = 8.0, 12.0, 4.0  # m of geodesic
SUCCESS_RADIUS = 3.0  # m of geodesic
ROUTES_A_LAYOUT = 3
_COUNTS = (0.55, 0.35, 0.1)  # the chances of one, two and three obstacles on a route
_END_ROOM = 0.55  # m around the start and the goal


@dataclass(frozen=True)
class Traversal:
    """An episode."""

    scene: str
    start: tuple[float, float, float]
    route: tuple[tuple[float, float], ...]
    """The planner's, which ends at the goal. Only the expert and the judge read it."""
    obstacles: tuple[Obstacle, ...]
    """All that are in the scene, those of other routes too."""
    own: tuple[int, ...]
    """Which of them the route meets, in order."""
    instruction: str
    seed: int

    def __post_init__(self) -> None:
        if len(set(self.route)) < 2 or not set(self.own) <= set(range(len(self.obstacles))):
            raise ValueError("an episode needs a route, and `own` may number only its obstacles")

    @property
    def kinds(self) -> list[Behaviour]:
        return [self.obstacles[number].kind for number in self.own]


def sample_traversals(site: Site, numbers: range, seed: int, plain: float = 0) -> list[Traversal]:
    """The episodes with these numbers, of which a share `plain` have no obstacles.

    Each depends on the scene's content, `seed` and its number alone.
    """
    grid = site.grid
    rows, columns = np.nonzero(grid.main_space(BODY.radius) & (grid.room * grid.resolution > _END_ROOM))
    spots, episodes = grid.to_world(np.column_stack([columns, rows]) + 0.5), []
    for layout in range(numbers.start // ROUTES_A_LAYOUT, -(-numbers.stop // ROUTES_A_LAYOUT)):
        cluttered = np.random.default_rng([seed, layout, len(spots), 2]).random() >= plain
        found = _layout(site, spots, cluttered, np.random.default_rng([seed, layout, len(spots), 1]))
        episodes += [one for number, one in enumerate(found, layout * ROUTES_A_LAYOUT) if number in numbers]
    return episodes


_Cluttered = tuple[Route, tuple[Obstacle, ...]]


def _layout(site: Site, spots: np.ndarray, cluttered: bool, rng: np.random.Generator) -> Iterator[Traversal]:
    """Routes share one set of obstacles, as long as the next can be kept clear of those before."""
    groups: list[list[_Cluttered]] = []
    for _ in range(ROUTES_A_LAYOUT):
        kinds = [BEHAVIOURS[index] for index in rng.choice(3, 1 + rng.choice(3, p=_COUNTS), p=SHARES) if cluttered]
        if groups and (found := _try_route(site, spots, SHORTEST, kinds, groups[-1], rng)):
            groups[-1].append(found)
            continue
        # A small scene gets a shorter route, then fewer obstacles, and at last the one that needs least room.
        demands = [
            (SHORTEST, kinds),
            *((SHORTEST_IN_A_SMALL_SCENE, fewer) for fewer in (kinds, kinds[:1], BEHAVIOURS[:cluttered])),
        ]
        attempts = (
            _try_route(site, spots, shortest, wanted, [], rng) for shortest, wanted in demands for _ in range(15)
        )
        if not (found := next(filter(None, attempts), None)):
            raise InputError(
                f"{site.source} has no route of {SHORTEST_IN_A_SMALL_SCENE:g} m that is {2 * BODY.radius:g} m wide, "
                "with room for an obstacle. "
                f"Check it with `wayforge scene show --radius {BODY.radius:g} --height {HEIGHT:g}`."
            )
        groups.append([found])
    for group in groups:
        course = Course(site, tuple(obstacle for _, own in group for obstacle in own))
        for route, obstacles in group:
            own, yaw = tuple(map(course.obstacles.index, obstacles)), rng.uniform(-np.pi, np.pi)
            points = tuple((x, y) for x, y in route.points.round(4).tolist())
            text = describe(course, own, route, yaw, rng)
            yield Traversal(
                site.source, (*points[0], yaw), points, course.obstacles, own, text, int(rng.integers(2**31))
            )


def _try_route(
    site: Site,
    spots: np.ndarray,
    shortest: float,
    kinds: Sequence[Behaviour],
    earlier: list[_Cluttered],
    rng: np.random.Generator,
) -> _Cluttered | None:
    if not len(spots):
        return None
    course, goal = (
        Course(site, tuple(obstacle for _, own in earlier for obstacle in own)),
        spots[rng.integers(len(spots))],
    )
    if course.grid.clearance(goal[None])[0] <= _END_ROOM:
        return None
    # On this map other routes' obstacles are walls.
    starts, lengths = CostField(course.grid, goal, BODY.radius, 0, LONGEST).nodes()
    starts = starts[(lengths >= shortest) & (lengths <= LONGEST) & (course.grid.clearance(starts) > _END_ROOM)]
    if not len(starts):
        return None
    start = starts[rng.integers(len(starts))]
    route = course.plan(start, goal)
    if (own := place(course, route, kinds, [route for route, _ in earlier], rng)) is None:
        return None
    cluttered = Course(site, course.obstacles + own)
    if cluttered.passable is not site.grid:
        try:
            route = cluttered.plan(start, goal)
        except InputError:
            return None
    meets_its_own = all(route.locate(np.array([obstacle.pose[:2]]))[1][0] < 0.25 for obstacle in own)
    avoids_the_rest = all(distance_to(other, route.points).min() > CLEAR_OF_ROUTES for other in course.obstacles)
    return (route, own) if meets_its_own and avoids_the_rest else None
