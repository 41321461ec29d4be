"""A disc with speed limits, lag, swept collisions and drifting odometry."""

import math
from collections import deque

import numpy as np

from wayforge.contracts.follower import Velocity, within
from wayforge.contracts.frames import compose
from wayforge.contracts.robot import CONTROL_PERIOD, Body
from wayforge.robots.odometry import Odometry, OdometryNoise
from wayforge.world.walkability import Walkability

TICK = 0.05  # s


class PlanarRobot:
    def __init__(self, body: Body, grid: Walkability, pose: np.ndarray, noise: OdometryNoise, seed: int) -> None:
        self.body, self.grid, self.pose = body, grid, pose
        self._odometry, self.contact = Odometry(noise, seed), False
        self.velocity, self._on_their_way = Velocity(), deque([Velocity()] * int(body.lag / 2 / TICK))

    @property
    def odometry(self) -> np.ndarray:
        return self._odometry.pose

    def move(self, motion: np.ndarray) -> None:
        """One control period of a body-frame motion, made exactly if it is within the speed limits."""
        x, y, turn = motion.tolist()
        distance, most_turn = math.hypot(x, y), self.body.max_turn_rate * CONTROL_PERIOD
        share = min(self.body.max_speed * CONTROL_PERIOD / max(distance, 1e-9), 1)
        self._displace(np.array([x * share, y * share, min(max(turn, -most_turn), most_turn)]))

    def drive(self, command: Velocity) -> None:
        """One `TICK` under a command. About half of the lag is dead time, and the rest a first-order response."""
        self._on_their_way.append(command)
        command, before = self._on_their_way.popleft(), self.velocity
        share = TICK / (TICK + self.body.lag - TICK * len(self._on_their_way))
        eased = Velocity(*(old + share * (new - old) for old, new in zip(before, command, strict=True)))
        self.velocity = forward, left, turn = within(self.body, eased, before, TICK)
        cos, sin = math.cos(turn * TICK / 2), math.sin(turn * TICK / 2)
        self._displace(TICK * np.array([forward * cos - left * sin, forward * sin + left * cos, turn]))

    def _displace(self, motion: np.ndarray) -> None:
        """On contact the robot stays where it was."""
        reached = compose(self.pose, motion)
        if not self.grid.sweeps_clear(self.pose, reached, self.body.radius):
            self.contact, self.velocity = True, Velocity()
            return
        self.pose = reached
        self._odometry.advance(motion)
