"""Forward kinematics for many frames at once. MuJoCo's own takes one frame for each call from Python."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from wayforge.robots.g1.model import bare_model

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]


class Skeleton(NamedTuple):
    """By body, in MuJoCo's order: 0 is the world and 1 the pelvis."""

    parents: np.ndarray
    offsets: np.ndarray
    turns: np.ndarray
    axes: np.ndarray
    """Of each body's hinge, which passes through its origin."""
    angles: np.ndarray
    """Where in a frame that hinge's angle is, or -1 for a body that is fixed to its parent."""


@cache
def skeleton(mjcf: str | None) -> Skeleton:
    model = bare_model(mjcf)
    hinges = model.body_jntadr
    angles = np.where(hinges < 0, -1, model.jnt_qposadr[hinges])
    return Skeleton(model.body_parentid, model.body_pos, model.body_quat, model.jnt_axis[hinges], angles)


@njit(cache=True, fastmath=True)
def rotated(turn: Quaternion, vector: Vector) -> Vector:
    w, x, y, z = turn[0], turn[1], turn[2], turn[3]
    a, b, c = y * vector[2] - z * vector[1], z * vector[0] - x * vector[2], x * vector[1] - y * vector[0]
    return (
        vector[0] + 2 * (w * a + y * c - z * b),
        vector[1] + 2 * (w * b + z * a - x * c),
        vector[2] + 2 * (w * c + x * b - y * a),
    )


@njit(cache=True, fastmath=True)
def product(first: Quaternion, second: Quaternion) -> Quaternion:
    w, x, y, z = first[0], first[1], first[2], first[3]
    return (
        w * second[0] - x * second[1] - y * second[2] - z * second[3],
        w * second[1] + x * second[0] + y * second[3] - z * second[2],
        w * second[2] - x * second[3] + y * second[0] + z * second[1],
        w * second[3] + x * second[2] - y * second[1] + z * second[0],
    )


@njit(cache=True, fastmath=True)
def row3(table: np.ndarray, row: int) -> Vector:
    return table[row, 0], table[row, 1], table[row, 2]


@njit(cache=True, fastmath=True)
def row4(table: np.ndarray, row: int) -> Quaternion:
    return table[row, 0], table[row, 1], table[row, 2], table[row, 3]


@njit(cache=True, fastmath=True)
def pose_bodies(bones: Skeleton, frame: np.ndarray, places: np.ndarray, turns: np.ndarray) -> None:
    """Fill the world positions [B, 3] and quaternions [B, 4] of the first B bodies, the world apart."""
    length = math.sqrt(frame[3] ** 2 + frame[4] ** 2 + frame[5] ** 2 + frame[6] ** 2)
    places[1, 0], places[1, 1], places[1, 2] = frame[0], frame[1], frame[2]
    for part in range(4):
        turns[1, part] = frame[3 + part] / length
    for body in range(2, len(places)):
        parent, half = bones.parents[body], frame[bones.angles[body]] / 2 if bones.angles[body] >= 0 else 0.0
        sine, axis, above = math.sin(half), row3(bones.axes, body), row4(turns, parent)
        hinge = math.cos(half), sine * axis[0], sine * axis[1], sine * axis[2]
        turn, offset = (
            product(above, product(row4(bones.turns, body), hinge)),
            rotated(above, row3(bones.offsets, body)),
        )
        for part in range(3):
            places[body, part] = places[parent, part] + offset[part]
        for part in range(4):
            turns[body, part] = turn[part]


@njit(cache=True, fastmath=True)
def carried(places: np.ndarray, turns: np.ndarray, body: int, point: Vector) -> Vector:
    """Where a point that is fixed in a body is."""
    x, y, z = rotated(row4(turns, body), point)
    return places[body, 0] + x, places[body, 1] + y, places[body, 2] + z
