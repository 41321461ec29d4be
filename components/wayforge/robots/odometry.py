"""How a simulated robot's odometry errs."""

import math

import numpy as np
from pydantic import NonNegativeFloat

from wayforge.contracts.frames import compose
from wayforge.settings import Settings


class OdometryNoise(Settings):
    """Standard deviations. The scale error is drawn once an episode; the others grow as random walks."""

    scale: NonNegativeFloat = 0.005
    position: NonNegativeFloat = 0.01
    """Metres after one metre."""
    yaw: NonNegativeFloat = 0.002
    """Radians after one metre or one radian."""

    def times(self, factor: float) -> "OdometryNoise":
        return OdometryNoise(**{name: factor * spread for name, spread in self})


class Odometry:
    """Its frame is the robot's first pose, so nothing that it reports reveals the world frame."""

    def __init__(self, noise: OdometryNoise, seed: int) -> None:
        self.pose, self._rng = np.zeros(3), np.random.default_rng(seed)
        self._scale = 1 + noise.scale * self._rng.standard_normal()
        self._walk = np.array([noise.position, noise.position, noise.yaw])

    def advance(self, motion: np.ndarray) -> None:
        """Count a true body-frame motion."""
        distance = math.hypot(motion[0], motion[1])
        drift = self._walk * self._rng.standard_normal(3) * np.sqrt([distance, distance, distance + abs(motion[2])])
        self.pose = compose(self.pose, motion * [self._scale, self._scale, 1] + drift)
