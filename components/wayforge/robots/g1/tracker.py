"""Trackers turn a reference motion into joint targets, 50 times a second."""

from typing import Protocol

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.robots.g1.twist2 import Twist2


class Tracker(Protocol):
    """Drives one robot through one episode. It sees what a G1 can sense or estimate, and nothing of the scene."""

    stiffness: np.ndarray
    damping: np.ndarray
    """[29]: the gains of the joints' PD loops."""

    def follow(self, reference: np.ndarray) -> None:
        """Take frames [N, FRAME] at `TRACKER_RATE`, from now until past the next call."""

    def targets(self, step: int, state: np.ndarray, rates: np.ndarray) -> np.ndarray:
        """Joint targets [29] at `step` of that reference, from the robot's frame, and gyro and joint rates [32]."""


def open_tracker(path: str | None) -> Tracker:
    if path is None:
        raise InputError(
            "the G1 needs a tracker to move under physics. Set humanoid.tracker to TWIST2's twist2_1017_25k.onnx "
            "(github.com/amazon-far/TWIST2), or set humanoid.physics=false for the kinematic robot."
        )
    return Twist2(path)
