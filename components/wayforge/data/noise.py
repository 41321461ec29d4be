"""How training inputs are corrupted (ABot-N1 4.2.2)."""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat

from wayforge.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]
_MOST_NORMAL, _MOST_TANGENTIAL, _MOST_DEVIATION = 10.0, 2.0, np.radians(30)


class PointNoise(Settings):
    angle: NonNegativeFloat
    """The standard deviation of the bearing, in radians."""
    stretch: NonNegativeFloat
    """That of the log distance."""
    outliers: Share
    """The share that is sent in any direction at all."""

    def corrupt(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        count = len(points)
        turn = np.where(
            rng.random(count) < self.outliers, rng.uniform(-np.pi, np.pi, count), rng.normal(0, self.angle, count)
        )
        moved = (points @ [1, 1j]) * np.exp(rng.normal(0, self.stretch, count) + 1j * turn)
        return np.column_stack([moved.real, moved.imag])


class Noise(Settings):
    goal: NonNegativeFloat = 0.03
    """The slow system's goal error across the line to it, as a share of its distance."""
    slow_prior: PointNoise = PointNoise(angle=0.5, stretch=0.4, outliers=0.3)
    fast_pixel: PointNoise = PointNoise(angle=0.09, stretch=0.15, outliers=0.02)
    target: PointNoise = PointNoise(angle=0.05, stretch=0.08, outliers=0)
    """On the fast system's target, and twice over on the one that the slow system remembers."""
    no_history: Share = 0.5
    no_pixel: Share = 0.1
    """The chance that the fast system lacks the pixel. For an object, target and reasoning each go as often."""
    staleness: NonNegativeFloat = 1.0
    """The greatest age, in seconds, of the decision that the fast system is given."""
    mirror: bool = True
    """Flip half the samples, if the rig is symmetric."""
    degraded: Share = 0
    """The share of the planar robot's samples that get blur, another exposure and noise, each up to these amounts."""
    blur: NonNegativeFloat = 1.0
    """Pixels."""
    exposure: float = Field(default=1.5, ge=1)
    """A factor, either way."""
    grain: NonNegativeFloat = 10.0
    """Grey levels."""


def drift_goals(goals: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Move goals [N, 2] five times more across their direction than along it. Moves past 30 degrees are rejected."""
    distance = np.linalg.norm(goals, axis=1, keepdims=True)
    along = goals / np.maximum(distance, 1e-9)
    tangential = rng.normal(0, share / 5 * distance).clip(-_MOST_TANGENTIAL, _MOST_TANGENTIAL)
    normal = rng.normal(0, share * distance).clip(-_MOST_NORMAL, _MOST_NORMAL)
    accepted = np.abs(np.arctan2(normal, distance + tangential)) <= _MOST_DEVIATION
    return goals + accepted * (tangential * along + normal * along[:, ::-1] * [-1, 1])
