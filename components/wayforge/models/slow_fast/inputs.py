"""What each system is given. Training builds these from a dataset and the policy from live state; the rest is shared.

Points are [B, 2] in the robot's present frame, and NaN where there is none.
"""

from typing import NamedTuple

import numpy as np


class SlowInput(NamedTuple):
    images: np.ndarray
    """[B, V, H, W, 3]."""
    goal: np.ndarray
    prior: np.ndarray
    """The ground point of the previous decision. Without one, the history and the trail are left out too."""
    trail: np.ndarray
    """[B, T, 2]: where the robot has been."""
    history: np.ndarray
    """[B, K, H, W, 3]: earlier front views."""


class FastInput(NamedTuple):
    images: np.ndarray
    goal: np.ndarray
    pixel: np.ndarray
    """[B, 3]: the latest decision, in its own reference views."""
    point: np.ndarray
    """That pixel on the ground, carried here by odometry."""
    reference: np.ndarray | None
    """[B, V, H, W, 3], for encoders that read it."""
    history: np.ndarray | None
    recent: np.ndarray | None = None
    """[B, K, H, W, 3]: the front views of `FastConfig.memory`."""
    passed: np.ndarray | None = None
    """[B, K, 3]: the poses that they were taken from."""
