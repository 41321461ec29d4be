"""Ends a G1's motion in a pose that it can hold. One that froze in mid-step would fall."""

import numpy as np

from wayforge.contracts.motion import moved, planar
from wayforge_serving.runtime.g1 import soles

_BEGUN = 3  # frames that the tracker has seen coming, and may have begun
_PLANTED, _ASTRIDE, _HIGH = 0.015, 0.42, 0.08  # m: both feet are down; too far apart to rest; one is over something
_STANDING = np.array(
    [0, 0, 0.741, 1, 0, 0, 0, *[-0.36, 0.04, 0, 0.78, -0.42, -0.04], *[-0.36, -0.04, 0, 0.78, -0.42, 0.04]]
)
_CLOSING, _LIFT = 13, np.array([-0.55, 0, 0, 1.25, 0, 0])  # frames, and rad of the trailing leg at their middle


def settled(frames: np.ndarray) -> np.ndarray:
    """Frames [N, FRAME] as far as the next moment on both feet. The last is held: under a beam, that is a crouch."""
    feet, first = soles(frames), min(_BEGUN, len(frames) - 1)
    lifted = np.abs(np.diff(feet[..., 2].min(2))[:, 0])
    ahead = np.exp(-1j * planar(frames)[:, 2:]) * (feet[..., :2].mean(2) @ [1, 1j])
    unrest = lifted + (np.abs(np.diff(ahead.real)[:, 0]) > _ASTRIDE)
    start = first + int(np.argmin(np.maximum(unrest[first:], _PLANTED)))
    if unrest[start] > _HIGH:
        return _over_the_bar(frames)
    # The weight is between the feet in the middle of that moment.
    length = int(np.cumprod(unrest[start : start + 5] <= _PLANTED).sum())
    return frames[: 1 + start + length // 2]


def _over_the_bar(frames: np.ndarray) -> np.ndarray:
    """Frames that run out during a step over a bar, continued: the leading foot lands, and the other joins it."""
    last, feet = frames[-1], soles(frames[-1:])[0]
    leading = int(np.argmax((np.exp(-1j * planar(last)[2]) * (feet[..., :2].mean(1) @ [1, 1j])).real))
    if len(frames) > 1 and feet[leading, :, 2].min() > _PLANTED:
        onward = last + np.arange(1, 6)[:, None] * (last - frames[-2])
        onward[:, 3:7] = last[3:7]
        frames = np.vstack([frames, onward[: 1 + int(np.abs(soles(onward)[:, leading, :, 2].min(1)).argmin())]])
        last, feet = frames[-1], soles(frames[-1:])[0]
    rest = moved(planar(last), np.append(_STANDING, last[len(_STANDING) :]))
    rest[:2] += (feet - soles(rest[None])[0])[leading, :, :2].mean(0)
    rest[3:7] *= np.copysign(1, rest[3:7] @ last[3:7])
    phase = np.linspace(0, 1, _CLOSING + 1)[1:, None]
    closing = last + (rest - last) * (1 - (1 - phase) ** 2)
    closing[:, 13 - 6 * leading :][:, :6] += (
        _LIFT * np.sin(np.pi * phase) * (1 - feet[1 - leading, :, 2].min().clip(0, 0.2) / 0.2)
    )
    closing[:, 3:7] /= np.linalg.norm(closing[:, 3:7], axis=1, keepdims=True)
    # The leading foot stays where it landed.
    closing[:, :3] += (soles(rest[None]) - soles(closing))[:, leading].mean(1) * np.minimum(3 * phase, 1)
    return np.vstack([frames, closing])
