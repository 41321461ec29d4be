"""The robot's sense of itself, as numbers: its posture, and the way that its own chunks have taken it."""

import numpy as np

from wayforge.contracts.frames import between, wrap
from wayforge.contracts.motion import JOINTS, euler

_AGES = np.array([1, 2, 3, 4, 6, 8, 12, 18, 10**6])  # chunks
_WAVELENGTHS = np.array([32, 16, 8, 4, 2])  # m
GLIMPSE = 7
BODY = JOINTS + 2 + GLIMPSE * len(_AGES) + 2 * len(_WAVELENGTHS) + 2


def glimpses(trail: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """[B, K, GLIMPSE]: where the robot was `ages` [B, K] chunks ago, or at its start, as seen from where it is."""
    ages = np.maximum(np.minimum(ages, np.isfinite(trail[..., 0]).sum(1, keepdims=True) - 1), 0)
    past = trail[np.arange(len(trail))[:, None], ages]
    poses = between(trail[:, :1, :3], past[..., :3])
    places, turns = 2 * poses[..., :2] / np.sqrt(0.3 * ages + 0.1)[..., None], poses[..., 2]
    more = 2 * np.sin(turns), 1 - np.cos(turns), 8 * (past[..., 3] - 0.75), np.log1p(ages) / 2, ages > 0
    return np.concatenate([places, np.stack(more, -1)], -1)


def body_features(state: np.ndarray, trail: np.ndarray) -> np.ndarray:
    """[B, BODY], from `Situation`'s fields."""
    steps = trail[:, 1:, :3] - trail[:, :-1, :3]
    steps[np.isnan(steps)] = 0
    walked, turned = (
        np.hypot(steps[..., 0], steps[..., 1]).sum(1, keepdims=True),
        wrap(steps[..., 2]).sum(1, keepdims=True),
    )
    phases, past = 2 * np.pi * walked / _WAVELENGTHS, glimpses(trail, _AGES[None]).reshape(len(trail), -1)
    own = 2 * state[:, 7:], 4 * euler(state[:, 3:7])[:, :2]
    return np.hstack([*own, past, np.sin(phases), np.cos(phases), walked / 4, turned / 2]).astype(np.float32)
