"""What a tracker is paid for. It is judged against the clean reference, however noisy the one that it saw."""

import numpy as np

from wayforge.contracts.frames import wrap
from wayforge.contracts.motion import TRACKER_RATE
from wayforge.robots.g1.features import MOVED, POINTS

_MARGIN, _TOUCHING = 0.08, 0.005  # m from a solid


def point_errors(own: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Metres and radians [N, 4] between the pelvis, the feet and the head of two sets of cues."""
    errors = (own - wanted)[:, :POINTS].reshape(-1, 4, 6)
    errors[..., 5] = wrap(errors[..., 5])
    return _length(errors[..., :3]), _length(errors[..., 3:])


def reward_terms(
    own: np.ndarray,
    wanted: np.ndarray,
    own_move: np.ndarray,
    wanted_move: np.ndarray,
    jerk: np.ndarray,
    gaps: np.ndarray,
) -> dict[str, np.ndarray]:
    """[N] for each field of `Reward`. A move is a step's change of the cues; `jerk`, the targets' second difference."""
    metres, radians = point_errors(own, wanted)
    speeds = point_errors(own_move, wanted_move)[0] * TRACKER_RATE
    angles = _length((own - wanted)[:, POINTS : POINTS + MOVED])
    return {
        "feet": _closeness(metres[:, 1:3], 0.03).mean(1),
        "foot_angles": _closeness(radians[:, 1:3], 0.15).mean(1),
        "foot_speeds": _closeness(speeds[:, 1:3], 0.25).mean(1),
        "pelvis": (_closeness(metres[:, 0], 0.04) + _closeness(metres[:, 0], 0.4)) / 2,
        "head": _closeness(metres[:, 3], 0.05),
        "trunk_angles": _closeness(radians[:, [0, 3]], 0.12).mean(1),
        "joints": _closeness(angles, 0.3),
        "upright": np.ones(len(own)),
        "jerk": _closeness(_length(jerk) ** 2, 4.0) - 1,
        "nearness": -((1 - gaps / _MARGIN).clip(0, 1) ** 2),
        "contact": -1.0 * (gaps < _TOUCHING),
    }


def _closeness(errors: np.ndarray, half: float) -> np.ndarray:
    """1 at no error and a half at `half`. Unlike a Gaussian it is steep at the last centimetre, and has a long tail."""
    return half / (half + errors)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))
