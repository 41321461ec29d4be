"""A disc that follows waypoints, with speed limits, swept collisions and drifting odometry."""

import math

import numpy as np

from wayforge.contracts.frames import compose
from wayforge.contracts.robot import CONTROL_PERIOD, Body
from wayforge.robots.odometry import OdometryNoise
from wayforge.world.walkability import Walkability


class PlanarRobot:
    """Its odometry frame is its own first pose, so nothing that it reports reveals the world frame."""

    def __init__(self, body: Body, grid: Walkability, pose: np.ndarray, noise: OdometryNoise, seed: int) -> None:
        self.body, self.grid, self.pose = body, grid, pose
        self.odometry, self.contact = np.zeros(3), False
        self._rng = np.random.default_rng(seed)
        self._scale = 1 + noise.scale * self._rng.standard_normal()
        self._walk = np.array([noise.position, noise.position, noise.yaw])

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
        drift = (
            self._walk
            * self._rng.standard_normal(3)
            * np.sqrt([distance * share] * 2 + [distance * share + abs(limited[2])])
        )
        self.pose, self.odometry = reached, compose(self.odometry, limited * [self._scale, self._scale, 1] + drift)
