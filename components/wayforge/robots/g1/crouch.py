"""Ducking (TANGO C.2, Edit): look ahead for a low ceiling, and lower the whole body before reaching it."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from wayforge.contracts.motion import MOTION_RATE
from wayforge.planning.distance import DistanceField
from wayforge.robots.g1.config import HEIGHT, Editing, Gait
from wayforge.robots.g1.gait import Targets, Walk
from wayforge.robots.g1.ik import Solver
from wayforge.robots.g1.model import HEAD, HEAD_RADIUS, bare_model, posture

_LOWEST_CEILING = 0.75  # m
_AHEAD, _BEHIND = 0.8, 0.4  # m of the route that are probed
_PROBE = 0.02  # m


class Preset(NamedTuple):
    """A full crouch."""

    pelvis_pitch: float
    com_drop: float
    posture: np.ndarray


PRESETS = {
    "waist-only": Preset(0.0, 0.0, posture(waist_pitch=0.5)),
    "com-drop": Preset(0.0, 0.3, posture(hip_pitch=-0.9, knee=1.5, ankle_pitch=-0.6, shoulder_pitch=-0.4)),
    "full-squat": Preset(
        1.1, 0.2, posture(waist_pitch=0.45, hip_pitch=-1.3, knee=0.9, ankle_pitch=-0.3, shoulder_pitch=-0.3)
    ),
}


def crouched(targets: Targets, activation: np.ndarray, preset: str) -> Targets:
    """The targets with each frame's activation alpha [T] coupled to posture and to the centre of mass."""
    pitch, drop, angles = PRESETS[preset]
    return replace(
        targets,
        pitch=targets.pitch + activation * pitch,
        com=targets.com - activation[:, None] * [0, 0, drop],
        posture=targets.posture + activation[:, None] * angles,
    )


def look_ahead(targets: Targets, field: DistanceField, mjcf: str | None, gait: Gait, config: Editing) -> np.ndarray:
    """Alpha [T]: the crouch that puts the head under every probe, ahead or just behind, that is too near a solid."""
    along, heights = np.arange(0, field.route.length, 2 * _PROBE), np.arange(_LOWEST_CEILING, HEIGHT, _PROBE)
    probes = np.empty((len(along), len(heights), 3))
    probes[..., :2], probes[..., 2] = field.route.at(along)[:, None, :2], heights
    violation = config.headroom - field.distance(probes)
    ceiling = np.where(violation > 0, heights - np.minimum(violation, _PROBE), np.inf).min(1)
    ceiling[violation[:, 0] > 0] = np.inf  # what reaches that low cannot be ducked
    offset = along - field.route.locate(targets.com[:, :2])[0][:, None]
    lowest = np.where((offset > -_BEHIND) & (offset < _AHEAD), ceiling, np.inf).min(1)
    activations, crowns = _crown_heights(mjcf, gait, config.crouch)
    return ndimage.gaussian_filter1d(np.interp(-lowest, -crowns, activations), 0.25 * MOTION_RATE)


@cache
def standing_frame(mjcf: str | None, gait: Gait) -> np.ndarray:
    """The robot at rest on the origin."""
    return Solver(bare_model(mjcf), _standing(gait)).project()[0][2]


def _standing(gait: Gait) -> Targets:
    walk = Walk(np.zeros(3), np.zeros((1, 3)), gait.model_copy(update={"lift": 0}))
    return walk.targets(walk.steps())


@cache
def _crown_heights(mjcf: str | None, gait: Gait, preset: str) -> tuple[np.ndarray, np.ndarray]:
    """Activations from 0 to 1, and how high the top of the head is at each."""
    still = _standing(gait)
    activations = np.linspace(0, 1, len(still.com))
    _, places, axes = Solver(bare_model(mjcf), crouched(still, activations, preset)).project()
    return activations, np.minimum.accumulate(places[:, 0, 2] + axes[:, 0, 2] @ HEAD + HEAD_RADIUS)
