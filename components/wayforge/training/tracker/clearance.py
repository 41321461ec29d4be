"""How near the robot is to the solids around it."""

from functools import cache
from typing import NamedTuple

import mujoco
import numpy as np
from numba import njit

from wayforge.robots.g1.kinematics import Skeleton, carried, pose_bodies, row3, skeleton
from wayforge.robots.g1.model import bare_model
from wayforge.world.solids import box_distance

FAR = 0.3  # m; greater gaps are reported as this
_REACH = 0.7  # m from the pelvis, seen from above, that any part of the robot may be
_SPACING = 0.05  # m


class Hull(NamedTuple):
    """The collision geoms as spheres."""

    bones: Skeleton
    bodies: np.ndarray
    centres: np.ndarray
    radii: np.ndarray


@cache
def hull(mjcf: str | None) -> Hull:
    model, spheres = bare_model(mjcf), []
    for geom in range(model.ngeom):
        # Any shape but a capsule or a sphere becomes the capsule along its box's longest side.
        halves, axes = model.geom_aabb[geom, 3:], np.empty(9)
        mujoco.mju_quat2Mat(axes, model.geom_quat[geom])
        radius, reach = np.median(halves), halves.max() - np.median(halves)
        for along in np.linspace(-reach, reach, int(np.ceil(2 * reach / _SPACING)) + 1):
            local = model.geom_aabb[geom, :3] + along * np.eye(3)[halves.argmax()]
            spheres.append((model.geom_bodyid[geom], model.geom_pos[geom] + axes.reshape(3, 3) @ local, radius))
    return Hull(skeleton(mjcf), *map(np.array, zip(*spheres, strict=True)))


@njit(cache=True, fastmath=True)
def clearances(shape: Hull, frames: np.ndarray, boxes: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """[N] metres, for frames [N, FRAME] among the boxes [M, B, 7] that `owners` [N] choose."""
    gaps, count = np.full(len(frames), FAR), len(shape.bones.parents)
    places, turns, centres = np.empty((count, 3)), np.empty((count, 4)), np.empty_like(shape.centres)
    near = np.empty_like(boxes[0])
    for row, frame in enumerate(frames):
        found = 0
        for box in boxes[owners[row]]:
            east, north, cos, sin = frame[0] - box[0], frame[1] - box[1], np.cos(box[6]), np.sin(box[6])
            if max(abs(cos * east + sin * north) - box[3], abs(cos * north - sin * east) - box[4]) < _REACH + FAR:
                near[found], found = box, found + 1
        if found:
            pose_bodies(shape.bones, frame, places, turns)
            for sphere, body in enumerate(shape.bodies):
                centres[sphere, 0], centres[sphere, 1], centres[sphere, 2] = carried(
                    places, turns, body, row3(shape.centres, sphere)
                )
            gaps[row] = min((box_distance(near[:found], centres, 2 * FAR) - shape.radii).min(), FAR)
    return gaps
