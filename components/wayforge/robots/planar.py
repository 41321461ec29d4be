"""A disc that follows waypoints, with speed limits, swept collisions and drifting odometry."""

import math

import numpy as np

from wayforge.contracts.frames import compose
from wayforge.contracts.robot import CONTROL_PERIOD, Body
from wayforge.robots.odometry import Odometry, OdometryNoise
from wayforge.world.walkability import Walkability


class PlanarRobot:
    def __init__(self, body: Body, grid: Walkability, pose: np.ndarray, noise: OdometryNoise, seed: int) -> None:
        self.body, self.grid, self.pose = body, grid, pose
        self._odometry, self.contact = Odometry(noise, seed), False

    @property
    def odometry(self) -> np.ndarray:
        return self._odometry.pose

    def move(self, motion: np.ndarray) -> None:
        """One control period of a body-frame motion. On contact the robot stays where it was."""
        x, y, turn = motion.tolist()
        distance, most_turn = math.hypot(x, y), self.body.max_turn_rate * CONTROL_PERIOD
        share = min(self.body.max_speed * CONTROL_PERIOD / max(distance, 1e-9), 1)
        limited = np.array([x * share, y * share, min(max(turn, -most_turn), most_turn)])
        reached = compose(self.pose, limited)
        if not self.grid.sweeps_clear(self.pose, reached, self.body.radius):
            self.contact = True
            return
        self.pose = reached
        self._odometry.advance(limited)
