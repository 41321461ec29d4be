"""A reference as a learned policy gives it: wavering smoothly, and with a jump where one chunk follows another."""

from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from wayforge.contracts.motion import JOINTS, TRACKER_RATE

SMOOTHNESS = (0.05, 0.1, 0.2, 0.4)  # s: the Gaussians that white noise is filtered by
SEAM = 0.4  # the share of the noise's amplitude that each chunk draws afresh
_SCALES = np.array([0.2] * 3 + [0.5] * 3 + [1.0] * JOINTS)  # the pelvis's metres and radians, for a radian at a joint
PUSH_STEPS = 10  # that a push lasts
_LENGTH = 2**14  # steps after which the noise repeats


@cache
def _waves(seed: int) -> np.ndarray:
    white = np.random.default_rng(seed).standard_normal((_LENGTH, len(_SCALES)))
    smooth = [ndimage.gaussian_filter1d(white, seconds * TRACKER_RATE, 0, mode="wrap") for seconds in SMOOTHNESS]
    return np.array([wave / wave.std() for wave in smooth]) * _SCALES


def draw_phases(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.integers(_LENGTH, size=count)


def waver(
    chunks: np.ndarray, steps: np.ndarray, levels: np.ndarray, smoothness: np.ndarray, rng: np.random.Generator,
    held_out: bool = False,
) -> np.ndarray:  # fmt: skip
    """Chunks [R, N, FRAME] with `levels` [R] radians of noise, as a standard deviation, on every joint.

    `steps` [R, N] are the frames' times at `TRACKER_RATE`, plus the episode's phase; `smoothness` [R] indexes
    `SMOOTHNESS`. Noise that is `held_out` is cut from a sequence that training never meets.
    """
    lasting, fresh = (
        _waves(int(held_out))[smoothness[:, None], at % _LENGTH]
        for at in (steps, steps + draw_phases(rng, len(steps))[:, None])
    )
    return displaced(chunks, levels[:, None, None] * (np.sqrt(1 - SEAM**2) * lasting + SEAM * fresh))


def displaced(frames: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Frames [..., FRAME] off by [..., 35]: a shift, a rotation vector in the pelvis's frame, and angles."""
    turns = Rotation.from_quat(frames[..., 3:7].reshape(-1, 4), scalar_first=True)
    turns = (turns * Rotation.from_rotvec(errors[..., 3:6].reshape(-1, 3))).as_quat(scalar_first=True)
    return np.concatenate(
        [frames[..., :3] + errors[..., :3], turns.reshape(*frames.shape[:-1], 4), frames[..., 7:] + errors[..., 6:]], -1
    )
