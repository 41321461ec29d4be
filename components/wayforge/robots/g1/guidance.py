"""Pseudo-forces from the distance field (TANGO eq. 3-4) and the head barrier, as displacements of links."""

import numpy as np
from scipy import ndimage

from wayforge.contracts.motion import MOTION_RATE
from wayforge.planning.distance import DistanceField
from wayforge.robots.g1.model import HEAD, HEAD_RADIUS

_RADII = np.array([0.09] + [0.04] * 6)  # m, of `ik.LINKS`
_CHEST = np.array([0.01, 0.0, 0.15])  # where the torso feels the field, in its own frame
_REPULSION, _DECAY, _RANGE = 30.0, 0.05, 0.15  # beta; sigma in m; and the distance from which a link feels nothing
_COMPLIANCE, _LARGEST = 0.002, 0.04  # m: F_max / kappa, and delta_max
_HEAD_MARGIN, _SOFT, _HARD, _LARGEST_DUCK = 0.05, 1.0, 1.0, 0.1  # b_m in m; k_s and k_h over kappa; m


def pushes(field: DistanceField, places: np.ndarray, axes: np.ndarray, ducking: np.ndarray) -> np.ndarray:
    """[T, links, 3] for links at `places` with rotations `axes`. They are vertical where `ducking` [T], else level."""
    points = places.copy()
    points[:, 0] += axes[:, 0] @ _CHEST
    distance, away = field.sample(points.reshape(-1, 3))
    gap = distance.reshape(points.shape[:2]) - _RADII
    heading = field.route.at(field.route.locate(places[:, 0, :2])[0])[:, 2:]
    tangent = np.stack([np.cos(heading), np.sin(heading), 0 * heading], -1)
    guidance = tangent + _REPULSION * np.exp(-gap.clip(0) / _DECAY)[..., None] * away.reshape(points.shape)
    moves = _COMPLIANCE * guidance * (gap < _RANGE)[..., None]
    moves *= np.minimum(_LARGEST / np.maximum(np.linalg.norm(moves, axis=-1, keepdims=True), 1e-9), 1)
    moves *= np.where(ducking[:, None, None], [0, 0, 1], [1, 1, 0])

    room = field.sample(places[:, 0] + axes[:, 0] @ HEAD)[0] - HEAD_RADIUS
    barrier = _SOFT * (_HEAD_MARGIN - room).clip(0) + _HARD * (-room).clip(0)
    moves[..., 2] -= (np.minimum(barrier, _LARGEST_DUCK) * ducking)[:, None]
    return ndimage.gaussian_filter1d(moves, 0.1 * MOTION_RATE, axis=0)
