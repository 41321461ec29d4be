"""TANGO's stabilised action target, and its exact inverse. Numpy alone.

A chunk's first frame is its anchor. Each later frame becomes 29 angles; the pelvis's 6-D rotation, with yaw taken from
the anchor's; its planar pose from the anchor's; and its height.
"""

import numpy as np

from wayforge.contracts.frames import between, compose, wrap
from wayforge.contracts.motion import JOINTS, euler, moved, planar

HORIZON, PATCH, LONGEST_PREFIX = 36, 3, 9
"""Frames: 15 that are executed, up to 9 that are committed, and the tracker's 12 of look-ahead; 3 to a token."""
ROTATION, PLANAR, TARGET = slice(JOINTS, JOINTS + 6), slice(JOINTS + 6, JOINTS + 9), JOINTS + 10


def as_target(chunks: np.ndarray) -> np.ndarray:
    """[B, N, TARGET] from chunks [B, 1 + N, FRAME]."""
    poses = planar(chunks)
    deltas = between(poses[:, :1], poses)
    deltas[:, 1:, 2] = wrap(deltas[:, 1:, 2] - deltas[:, :-1, 2]).cumsum(1)
    roll, pitch, _ = euler(chunks[..., 3:7]).transpose(2, 0, 1)
    turned = np.exp(1j * deltas[..., 2])
    forward, left = np.cos(pitch) * turned, (np.sin(pitch) * np.sin(roll) + 1j * np.cos(roll)) * turned
    axes = np.stack(
        [forward.real, forward.imag, -np.sin(pitch), left.real, left.imag, np.cos(pitch) * np.sin(roll)], -1
    )
    return np.concatenate([chunks[..., 7:], axes, deltas, chunks[..., 2:3]], -1)[:, 1:]


def as_frames(anchors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[B, N, FRAME] that follow the frames `anchors` [B, FRAME]. The rotation gives the tilt, and the delta the yaw."""
    forward, left = targets[..., ROTATION][..., :3], targets[..., ROTATION][..., 3:]
    forward = forward / np.maximum(np.linalg.norm(forward, axis=-1, keepdims=True), 1e-9)
    left = left - forward * (forward * left).sum(-1, keepdims=True)
    up = forward[..., 0] * left[..., 1] - forward[..., 1] * left[..., 0]
    roll, pitch = np.arctan2(left[..., 2], up) / 2, np.arcsin(-forward[..., 2]) / 2
    tilt = np.cos(pitch) * np.cos(roll), np.cos(pitch) * np.sin(roll), np.sin(pitch) * np.cos(roll)
    level = np.stack([0 * roll, 0 * roll, targets[..., -1], *tilt, -np.sin(pitch) * np.sin(roll)], -1)
    return moved(
        compose(planar(anchors)[:, None], targets[..., PLANAR]), np.concatenate([level, targets[..., :JOINTS]], -1)
    )
