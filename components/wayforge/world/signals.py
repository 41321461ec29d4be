"""When a crosswalk may be entered."""

import numpy as np

from wayforge.world.scene import Crosswalk

CYCLE, RED = 18.0, 6.0  # s
GRACE = 1.5  # s after the change to red, within which a robot could not have stopped


def red_for(crosswalk: Crosswalk, clock: np.ndarray | float) -> np.ndarray:
    """The seconds for which its signal has been red; negative while it is green."""
    return np.add(clock, crosswalk.phase * CYCLE) % CYCLE - (CYCLE - RED)


def within(crosswalk: Crosswalk, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
    low, high = np.reshape(crosswalk.bounds, (2, 2))
    return ((points[..., :2] > low - margin) & (points[..., :2] < high + margin)).all(-1)
