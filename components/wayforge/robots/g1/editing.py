"""Plan and Edit (TANGO C.2): from a route to a whole-body reference motion."""

from dataclasses import dataclass

import numpy as np

from wayforge.planning.distance import DistanceField
from wayforge.planning.route import velocity_commands
from wayforge.robots.g1.config import Humanoid
from wayforge.robots.g1.crouch import crouched, look_ahead
from wayforge.robots.g1.footholds import step_over
from wayforge.robots.g1.gait import Walk
from wayforge.robots.g1.guidance import pushes
from wayforge.robots.g1.ik import Solver
from wayforge.robots.g1.model import bare_model


@dataclass(frozen=True)
class Reference:
    frames: np.ndarray
    """[T, FRAME] in the world, at `MOTION_RATE`."""
    stance: np.ndarray
    """[T, 2] bool: which feet are down."""


def plain_motion(walk: Walk, mjcf: str | None) -> Reference:
    targets = walk.targets(walk.steps())
    return Reference(Solver(bare_model(mjcf), targets).project()[0], targets.stance)


def reference_motion(field: DistanceField, facing: np.ndarray, start_yaw: float, robot: Humanoid) -> Reference:
    """Walk the field's route with these headings."""
    gait, editing, route = robot.gait, robot.editing, field.route
    commands = velocity_commands(route, facing, start_yaw, np.array([gait.speed, gait.side_speed, gait.turn_rate]))
    walk = Walk(np.array([*route.points[0], start_yaw]), commands, gait)
    if not editing.enabled:
        return plain_motion(walk, robot.mjcf)
    # Balancing over the moved footsteps is what redirects the root and the centre of mass.
    targets = walk.targets(step_over(walk, field, editing.step_over))
    activation = look_ahead(targets, field, robot.mjcf, gait, editing)
    solver = Solver(bare_model(robot.mjcf), crouched(targets, activation, editing.crouch))
    frames, places, axes = solver.project()
    moves = pushes(field, places, axes, activation > 0.05)
    return Reference(solver.comply(frames, places, moves, activation), targets.stance)
