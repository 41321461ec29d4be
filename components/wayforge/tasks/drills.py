"""Short motions of one skill each, on an open floor: what a tracker practises, and is measured on."""

from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy import ndimage

from wayforge.planning.distance import DistanceField
from wayforge.planning.route import COMMAND_RATE, SPACING, Route, headings
from wayforge.robots.g1.config import Humanoid
from wayforge.robots.g1.editing import plain_motion, reference_motion
from wayforge.robots.g1.gait import Walk
from wayforge.tasks.clutter import SKEW, draw_size
from wayforge.world.procedural.obstacles import Behaviour, Obstacle, draw_obstacles
from wayforge.world.solids import Voxels, plan_distance

Skill = Literal["walk", "turn", "side-step", "crouch", "step over", "squeeze", "roam"]
SKILLS: tuple[Skill, ...] = get_args(Skill)
_OBSTACLES: dict[Skill, Behaviour] = {"crouch": "squat", "step over": "stride", "squeeze": "sidle"}
_LENGTHS = {"walk": 5.0, "turn": 3.0, "side-step": 1.8, "crouch": 4.2, "step over": 3.4, "squeeze": 2.8}  # m
_CEILING = 2.4  # m


class Motion(NamedTuple):
    frames: np.ndarray
    """[T, FRAME] at `MOTION_RATE`."""
    boxes: np.ndarray
    """[N, 7]: the solids around it."""


def drill(skill: Skill, robot: Humanoid, rng: np.random.Generator, bar: float | None = None) -> Motion:
    """`bar` fixes the height of what is stepped over. Obstacles are otherwise drawn as on a traverse route."""
    if skill == "roam":
        return _roam(robot, rng)
    curvatures = rng.uniform(-1, 1, 4) * (0.1 if skill == "squeeze" else 0.3)
    if skill == "turn":
        curvatures = rng.uniform(1, 2.5, 4) * rng.choice([-1, 1], 4)
    along = np.linspace(0, 3, round(_LENGTHS[skill] / SPACING))
    directions = rng.uniform(-np.pi, np.pi) + np.cumsum(np.interp(along, range(4), curvatures)) * SPACING
    route = Route(np.cumsum(np.column_stack([np.cos(directions), np.sin(directions)]), 0) * SPACING)

    obstacles = (_obstacle(_OBSTACLES[skill], route, rng, bar),) if skill in _OBSTACLES else ()
    boxes = draw_obstacles(obstacles, _CEILING).boxes()[0]
    facing = route.tangents + (rng.choice([-1, 1]) * np.pi / 2 if skill == "side-step" else 0)
    if skill == "squeeze":
        facing = headings(route, lambda points: plan_distance(boxes, points, 1.0))
    yaw = facing[0] + (rng.uniform(-np.pi, np.pi) if skill == "turn" else 0)
    field = DistanceField(Voxels(np.zeros((1, 1, 1), bool), np.zeros(3)), boxes, route)
    return Motion(reference_motion(field, facing, yaw, robot).frames, boxes)


def _obstacle(kind: Behaviour, route: Route, rng: np.random.Generator, bar: float | None) -> Obstacle:
    x, y, yaw = route.at(route.length / 2 + rng.uniform(-0.2, 0.2)).tolist()
    name, level, depth = draw_size(kind, rng, bar if kind == "stride" else None)
    yaw += 0 if kind == "sidle" else rng.uniform(-SKEW, SKEW)
    return Obstacle(name, (x, y, yaw), level, depth, 0.9, 0.9, int(rng.integers(2**31)))


def _roam(robot: Humanoid, rng: np.random.Generator) -> Motion:
    """Velocity commands that change at random, backwards and on the spot too."""
    gait, commands = robot.gait, rng.uniform([-0.6, -1, -1], 1, (7, 3)) * (rng.random((7, 3)) < 0.7)
    commands *= np.array([gait.speed, gait.side_speed, gait.turn_rate])
    commands = np.pad(commands.repeat(rng.integers(COMMAND_RATE, 2 * COMMAND_RATE, 7), 0), ((20, 20), (0, 0)))
    walk = Walk(np.zeros(3), ndimage.uniform_filter1d(commands, int(0.7 * COMMAND_RATE), 0), gait)
    return Motion(plain_motion(walk, robot.mjcf).frames, np.zeros((0, 7)))
