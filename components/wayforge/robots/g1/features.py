"""What Wayforge's tracker sees, and what its output means. Training and running both use this, for many robots or one.

A frame's cues are (x, y, z, roll, pitch, heading) of the pelvis, each sole and the head, then the 29 angles.
The network moves the legs and the waist. The arms follow the reference by their PD loops alone.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from wayforge.contracts.motion import JOINTS
from wayforge.robots.g1.kinematics import Skeleton, carried, pose_bodies, row3, row4, skeleton
from wayforge.robots.g1.model import HEAD, MIRROR_SIGNS, SIDES, SOLE, TORSO, TWINS, bare_model

FORMAT_VERSION = 1
"""A network is of no use with other features, so any change to them needs a new number."""

POINTS, MOVED = 24, 15  # the cues that are of points, and the joints that the network moves
CUES, SOLE_HEIGHTS, HEAD_HEIGHT = POINTS + JOINTS, [8, 14], 20
AHEAD = (0, 3, 7, 12, 20)  # steps of the reference that are seen
STIFFNESS = np.array([100, 100, 100, 150, 40, 40] * 2 + [150] * 3 + [60, 60, 60, 60, 20, 20, 20] * 2, float)
DAMPING = np.array([2, 2, 2, 4, 2, 2] * 2 + [4] * 3 + [3, 3, 3, 3, 1, 1, 1] * 2, float)
MEMORY = POINTS + 2 * MOVED  # the points a step ago, and the last two targets
_LEAD = 3  # steps by which a PD loop lags
_NEAR = 0.05  # m or rad; larger errors are compressed

Mirror = tuple[np.ndarray, np.ndarray]
"""The mirror image of x is x[order] * signs."""


def joined(*parts: Mirror) -> Mirror:
    starts = np.cumsum([0, *(len(order) for order, _ in parts)])
    orders = [order + start for (order, _), start in zip(parts, starts, strict=False)]
    return np.concatenate(orders), np.concatenate([signs for _, signs in parts])


POINTS_MIRROR = np.arange(POINTS).reshape(4, 6)[[0, 2, 1, 3]].ravel(), np.tile([1.0, -1.0], POINTS // 2)
ACTION_MIRROR = TWINS[:MOVED], MIRROR_SIGNS[:MOVED]
MIRROR = joined(
    *[POINTS_MIRROR] * 2,
    (TWINS, MIRROR_SIGNS),
    (np.arange(3), np.array([-1.0, 1.0, -1.0])),
    *[ACTION_MIRROR] * 3,
    *[POINTS_MIRROR, ACTION_MIRROR] * len(AHEAD),
)
FEATURES = len(MIRROR[0])


class Landmarks(NamedTuple):
    bones: Skeleton
    bodies: np.ndarray
    points: np.ndarray


@cache
def landmarks(mjcf: str | None) -> Landmarks:
    names = "pelvis", *(f"{side}_ankle_roll_link" for side in SIDES), TORSO
    bodies = np.array([bare_model(mjcf).body(name).id for name in names])
    return Landmarks(skeleton(mjcf), bodies, np.array([np.zeros(3), SOLE, SOLE, HEAD]))


@njit(cache=True, fastmath=True)
def as_cues(marks: Landmarks, frames: np.ndarray) -> np.ndarray:
    """[N, CUES]. Heading is the twist about the vertical, which unlike Euler's yaw is sound in a deep bow."""
    cues, count = np.empty((len(frames), CUES)), marks.bodies.max() + 1
    places, turns = np.empty((count, 3)), np.empty((count, 4))
    for row in range(len(frames)):
        pose_bodies(marks.bones, frames[row], places, turns)
        for point, body in enumerate(marks.bodies):
            w, x, y, z = row4(turns, body)
            twist, at = math.sqrt(w * w + z * z) + 1e-9, 6 * point
            cues[row, at], cues[row, at + 1], cues[row, at + 2] = carried(
                places, turns, body, row3(marks.points, point)
            )
            cues[row, at + 3], cues[row, at + 4] = 2 * (w * x + z * y) / twist, 2 * (w * y - z * x) / twist
            cues[row, at + 5] = 2 * math.atan2(z, w)
        for joint in range(JOINTS):
            cues[row, POINTS + joint] = frames[row, 7 + joint]
    return cues


@njit(cache=True, fastmath=True)
def write_change(out: np.ndarray, at: int, before: np.ndarray, after: np.ndarray, cos: float, sin: float) -> int:
    """How each point changes, seen from a heading with this cosine and sine. Returns the next free index."""
    for start in range(0, POINTS, 6):
        east, north = after[start] - before[start], after[start + 1] - before[start + 1]
        out[at + start], out[at + start + 1] = cos * east + sin * north, cos * north - sin * east
        for part in range(start + 2, start + 5):
            out[at + part] = after[part] - before[part]
        turn = after[start + 5] - before[start + 5]
        out[at + start + 5] = turn - math.tau * math.floor(turn / math.tau + 0.5)
    return at + POINTS


@njit(cache=True, fastmath=True)
def compress(values: np.ndarray) -> None:
    """A centimetre matters in a stride, and half a metre after a push."""
    for index in range(len(values)):
        values[index] /= math.sqrt(_NEAR * (_NEAR + abs(values[index])))


@njit(cache=True, fastmath=True)
def _write_angles(out: np.ndarray, at: int, before: np.ndarray, after: np.ndarray) -> int:
    for joint in range(MOVED):
        out[at + joint] = after[joint] - before[joint]
    return at + MOVED


@njit(cache=True, fastmath=True)
def observe(
    own: np.ndarray, rates: np.ndarray, memory: np.ndarray, wanted: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """[R, FEATURES] for R robots. None of them depends on where the robot is, or on which way it faces.

    `own` [R, CUES] and the gyro and joint `rates` [R, 32] are sensed; `wanted` [R, N, CUES] is the reference, of which
    `steps` [R] are due now.
    """
    features, ground = np.empty((len(own), FEATURES), np.float32), np.zeros(POINTS)
    for robot in range(len(own)):
        out, now, past = features[robot], own[robot], memory[robot]
        cos, sin = math.cos(now[5]), math.sin(now[5])
        for start in range(0, POINTS, 6):
            ground[start], ground[start + 1], ground[start + 5] = now[0], now[1], now[5]
        at = write_change(out, 0, ground, now, cos, sin)
        at = write_change(out, at, past, now, cos, sin)
        for index in range(JOINTS):
            out[at + index] = now[POINTS + index]
        for index in range(3 + MOVED):
            out[at + JOINTS + index] = rates[robot, index]
        at = _write_angles(out, at + JOINTS + 3 + MOVED, now[POINTS:], past[POINTS:])
        at = _write_angles(out, at, now[POINTS:], past[POINTS + MOVED :])
        before = now
        for ahead in AHEAD:
            after = wanted[robot, steps[robot] + ahead]
            at = write_change(out, at, before, after, cos, sin)
            if not ahead:
                compress(out[at - POINTS : at])
            at, before = _write_angles(out, at, before[POINTS:], after[POINTS:]), after
    return features


@njit(cache=True, fastmath=True)
def feed_forward(wanted: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """[R, 29]: the targets that the network's output is added to. A short mean softens the seams between chunks."""
    targets = np.zeros((len(wanted), JOINTS))
    for robot in range(len(wanted)):
        for ahead in range(1, 2 * _LEAD):
            for joint in range(JOINTS):
                targets[robot, joint] += wanted[robot, steps[robot] + ahead, POINTS + joint] / (2 * _LEAD - 1)
    return targets


def first_memory(own: np.ndarray) -> np.ndarray:
    """[R, MEMORY] of robots that have been at rest."""
    return np.hstack([own[:, : POINTS + MOVED], own[:, POINTS : POINTS + MOVED]])


def next_memory(memory: np.ndarray, own: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.concatenate([own[:, :POINTS], targets[:, :MOVED], memory[:, POINTS : POINTS + MOVED]], 1)
