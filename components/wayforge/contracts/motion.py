"""Whole-body motion, and what a policy that makes it sees and returns.

A frame is 36 numbers: the pelvis's position and its wxyz quaternion, then the G1's 29 joint angles in MuJoCo's order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from wayforge.contracts.cameras import Rig
from wayforge.contracts.frames import to_world
from wayforge.contracts.policy import EpisodeState

JOINTS, FRAME = 29, 36
MOTION_RATE, TRACKER_RATE = 30, 50  # Hz
CHUNK_PERIOD = 0.5  # s between two calls of the policy
CHUNK_FRAMES = round(CHUNK_PERIOD * MOTION_RATE)
RANGE_BANDS = (0.03, 0.2), (0.2, 0.9), (0.9, 1.35)  # m above the floor: bars, walls and beams


@dataclass(frozen=True)
class MotionObservation:
    """All that a real G1 knows at one moment."""

    time: float
    images: np.ndarray
    """[V, H, W, 3] uint8, in the rig's order."""
    state: np.ndarray
    """The robot's own frame, with its position and heading in the odometry frame, which drifts."""
    instruction: str
    committed: np.ndarray
    """[1 + D, FRAME]: the reference that is due now, and the D frames that are executed before an answer arrives."""


@dataclass(frozen=True)
class MotionChunk:
    frames: np.ndarray
    """[N, FRAME] in the odometry frame, at `MOTION_RATE` from the observation's time. The last is held."""
    stop: bool = False
    """End the episode after this period."""
    reasoning: str = ""
    """What the policy believes, for people to read."""

    def checked(self) -> np.ndarray:
        """The frames, if a robot could follow them."""
        frames = np.asarray(self.frames, float)
        if frames.ndim != 2 or frames.shape[1] != FRAME or not len(frames) or not np.isfinite(frames).all():
            raise ValueError(f"a chunk must hold finite frames [N, {FRAME}]")
        if not np.allclose(np.linalg.norm(frames[:, 3:7], axis=1), 1, atol=0.1):
            raise ValueError("a chunk's quaternions must have unit length")
        return frames


@runtime_checkable
class MotionPolicy(Protocol):
    """A whole-body navigator, batched over episodes."""

    rig: Rig | None

    def act(self, observations: Sequence[MotionObservation], states: Sequence[EpisodeState]) -> Sequence[MotionChunk]:
        """Frames beyond the next `CHUNK_PERIOD` are the tracker's look-ahead."""


def euler(quaternions: np.ndarray) -> np.ndarray:
    """Roll, pitch and yaw [..., 3] of wxyz quaternions [..., 4]."""
    (w, x, y, z), angles = (quaternions[..., part] for part in range(4)), np.empty((*quaternions.shape[:-1], 3))
    angles[..., 0] = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    angles[..., 1] = np.arcsin(np.maximum(np.minimum(2 * (w * y - z * x), 1), -1))
    angles[..., 2] = _yaw(quaternions)
    return angles


def _yaw(quaternions: np.ndarray) -> np.ndarray:
    w, x, y, z = (quaternions[..., part] for part in range(4))
    return np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


def planar(frames: np.ndarray) -> np.ndarray:
    """The pose (x, y, yaw) of frames [..., FRAME]."""
    return np.concatenate([frames[..., :2], _yaw(frames[..., 3:7])[..., None]], -1)


def moved(pose: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Frames [..., FRAME] that are relative to planar poses [..., 3], in the frame that those are given in."""
    result, turn = np.array(frames, float), np.exp(0.5j * pose[..., 2])
    result[..., :2] = to_world(pose, frames)
    for real, imaginary in ((3, 6), (4, 5)):
        pair = (frames[..., real] + 1j * frames[..., imaginary]) * turn
        result[..., real], result[..., imaginary] = pair.real, pair.imag
    return result


def resample(frames: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Frames at `MOTION_RATE`, read at `times` seconds after the first. The last is held."""
    at = np.clip(times * MOTION_RATE, 0, len(frames) - 1)
    before, after = frames[at.astype(int)], frames[np.ceil(at).astype(int)]
    after[:, 3:7] *= np.where((before[:, 3:7] * after[:, 3:7]).sum(1, keepdims=True) < 0, -1, 1)
    between = before + (at % 1)[:, None] * (after - before)
    between[:, 3:7] /= np.linalg.norm(between[:, 3:7], axis=1, keepdims=True)
    return between
