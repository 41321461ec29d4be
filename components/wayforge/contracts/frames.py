"""Planar poses (x, y, yaw), in metres and radians. A body is x forward, y left. All functions broadcast."""

from typing import Any

import numpy as np


def wrap(angle: Any) -> Any:
    """The same angle in [-pi, pi)."""
    return (angle + np.pi) % (2 * np.pi) - np.pi


def to_world(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Body-frame points [..., 2] in the frame that `pose` [..., 3] is given in."""
    return _real(_complex(points) * np.exp(1j * pose[..., 2]) + _complex(pose))


def to_body(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The inverse of `to_world`."""
    return _real((_complex(points) - _complex(pose)) * np.exp(-1j * pose[..., 2]))


def compose(pose: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """The pose reached by a body-frame `motion` [..., 3]."""
    return np.concatenate([to_world(pose, motion), wrap(pose[..., 2:] + motion[..., 2:])], axis=-1)


def between(pose: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The body-frame motion that takes `pose` to `other`."""
    return np.concatenate([to_body(pose, other), wrap(other[..., 2:] - pose[..., 2:])], axis=-1)


def bearing(points: np.ndarray) -> np.ndarray:
    """The direction of points [..., 2], positive to the left."""
    return np.arctan2(points[..., 1], points[..., 0])


def _complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


def _real(points: np.ndarray) -> np.ndarray:
    return np.asarray(points, np.complex128, order="C")[..., None].view(np.float64)
