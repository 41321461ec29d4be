"""What the runtime must know of the G1's body, without MuJoCo. The figures are those of Unitree's model."""

from itertools import pairwise

import numpy as np

from wayforge.contracts.motion import MOTION_RATE, euler
from wayforge_serving.runtime.pilot import Limits

_LEG = np.array([(-2.5307, 2.8798), (-0.5236, 2.9671), (-2.7576, 2.7576), (-0.0872, 2.8798), (-0.8726, 0.5236), (-0.2618, 0.2618)])  # fmt: skip  # noqa: E501
_ARM = np.array([(-3.0892, 2.6704), (-1.5882, 2.2515), (-2.618, 2.618), (-1.0472, 2.0944), (-1.9722, 1.9722), *[(-1.6144, 1.6144)] * 2])  # fmt: skip  # noqa: E501
JOINT_RANGES = np.vstack([_LEG, _LEG, [(-2.618, 2.618), (-0.52, 0.52), (-0.52, 0.52)], _ARM, _ARM])
JOINT_RANGES[[7, 23]] = -JOINT_RANGES[[7, 23], ::-1]  # the right hip's and shoulder's rolls
_HEIGHTS, _CLIMB, _TILT_RATE = (0.35, 0.85), 1.0, 3.0  # of the pelvis: m, m/s, and rad/s on top of its turn
_SLANT = 0.1749  # rad by which the hip is mounted forwards, and the knee back again
# Down the left leg: each joint's place in the link before, that link's pitch, and the joint's axis.
_CHAIN = (
    ((0, 0.064452, -0.1027), 0, 1),
    ((0, 0.052, -0.030465), -_SLANT, 0),
    ((0.025001, 0, -0.12412), 0, 2),
    ((-0.078273, 0.0021489, -0.17734), _SLANT, 1),
    ((0, 0, -0.30001), 0, 1),
    ((0, 0, -0.017558), 0, 0),
)
_HEEL_AND_TOES = np.array([(-0.057, 0, -0.035), (0.137, 0, -0.035)])


def _turned(vectors: np.ndarray, axis: int, angles: np.ndarray | float) -> np.ndarray:
    """Vectors [..., 3], turned about a coordinate axis."""
    first, second, result = (axis + 1) % 3, (axis + 2) % 3, vectors.copy()
    pair = (vectors[..., first] + 1j * vectors[..., second]) * np.exp(1j * angles)
    result[..., first], result[..., second] = pair.real, pair.imag
    return result


def soles(frames: np.ndarray) -> np.ndarray:
    """[N, 2, 2, 3]: where the heel and the toes of each foot are, in frames [N, FRAME]."""
    points, sides = np.tile(_HEEL_AND_TOES, (len(frames), 2, 1, 1)), np.array([[(1, 1, 1)], [(1, -1, 1)]])
    for joint, (place, slant, axis) in reversed(list(enumerate(_CHAIN))):
        points = _turned(_turned(points, axis, frames[:, [7 + joint, 13 + joint], None]), 1, slant) + sides * place
    for axis, angles in enumerate(euler(frames[:, 3:7]).T):
        points = _turned(points, axis, angles[:, None, None])
    return points + frames[:, None, None, :3]


def clamped(frames: np.ndarray, limits: Limits) -> np.ndarray:
    """Frames [N, FRAME] that set off from the first, and keep within the joints' ranges and every speed limit."""
    result = frames.copy()
    result[1:, 2], result[1:, 7:] = frames[1:, 2].clip(*_HEIGHTS), frames[1:, 7:].clip(*JOINT_RANGES.T)
    turning = np.hypot(limits.turn_rate, _TILT_RATE) / 2  # a quaternion moves by half its angle
    speeds = (slice(0, 2), limits.pelvis_speed), (slice(2, 3), _CLIMB), (slice(3, 7), turning)
    for before, frame in pairwise(result):
        frame[3:7] *= np.copysign(1 / np.linalg.norm(frame[3:7]), frame[3:7] @ before[3:7])
        step = frame - before
        for part, speed in speeds:
            step[part] /= max(np.linalg.norm(step[part]) * MOTION_RATE / speed, 1)
        step[7:] = step[7:].clip(-limits.joint_speed / MOTION_RATE, limits.joint_speed / MOTION_RATE)
        frame[:] = before + step
        frame[3:7] /= np.linalg.norm(frame[3:7])
    return result
