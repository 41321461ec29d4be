"""What is wrong with a reference motion, found by MuJoCo's kinematics and collision tests alone."""

from typing import NamedTuple

import mujoco
import numpy as np

from wayforge.contracts.motion import MOTION_RATE, resample
from wayforge.robots.g1.model import SIDES, link_of
from wayforge.robots.g1.robot import Touch

MOST_SLIDE, MOST_SINKING = 0.005, 0.005  # m


class Flaws(NamedTuple):
    """Each array is [T]."""

    beyond_limits: np.ndarray
    """Radians, of the worst joint."""
    slide: np.ndarray
    """Metres that a foot's toes have moved since it was put down."""
    sinking: np.ndarray
    """Metres into the floor."""
    penetration: np.ndarray
    """Metres into any solid, at the frame or on the way to the next."""
    first_touch: Touch | None


def find_flaws(model: mujoco.MjModel, frames: np.ndarray, stance: np.ndarray) -> Flaws:
    """`model` is a `world_model`, and `stance` [T, 2] says which feet are down."""
    data, solids = mujoco.MjData(model), model.body_geomnum[0]
    sites, soles = [model.site(f"{side}_toes").id for side in SIDES], np.empty((len(frames), 2, 3))
    depths, first_touch = np.zeros((len(frames), 2)), None
    for half, frame in enumerate(resample(frames, np.arange(2 * len(frames)) / (2 * MOTION_RATE))):
        data.qpos = frame
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        if half % 2 == 0:
            soles[half // 2] = data.site_xpos[sites]
        for pair, gap in zip(data.contact.geom.tolist(), data.contact.dist.tolist(), strict=True):
            solid, part = sorted(pair)
            if solid < solids and -gap > depths[half // 2, min(solid, 1)]:
                depths[half // 2, min(solid, 1)] = -gap
                if solid and not first_touch:
                    first_touch = Touch(half / (2 * MOTION_RATE), link_of(model, part), solid - 1)
    numbers = np.arange(len(frames))[:, None]
    put_down = np.maximum.accumulate(np.where(stance & np.roll(stance, 1, 0), 0, numbers))
    slide = np.linalg.norm(soles - soles[put_down, [0, 1]], axis=-1).max(1)
    low, high = model.jnt_range[1:].T
    beyond = np.maximum(low - frames[:, 7:], frames[:, 7:] - high).max(1).clip(0)
    return Flaws(beyond, slide, depths[:, 0], depths[:, 1], first_touch)
