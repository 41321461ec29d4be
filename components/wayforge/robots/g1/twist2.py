"""TWIST2, by Yanjie Ze and co-authors, as a tracker that keeps to a path.

Its network copies joint angles well, but knows nothing of position, lags, and veers right. The code around it here
makes up for those three.
"""

import math
from typing import Any

import numpy as np

from wayforge.contracts.frames import between
from wayforge.contracts.motion import JOINTS, TRACKER_RATE, euler, planar
from wayforge.robots.g1.model import MIRROR_SIGNS, MOTORS, TWINS, posture

_DEFAULT = posture(hip_pitch=-0.2, knee=0.4, ankle_pitch=-0.2, shoulder_roll=0.4, elbow=1.2)
_COMMAND, _FRAME, _HISTORY = 35, 127, 10  # the input is this frame, those before it, and the command again
_INPUTS = _FRAME * (_HISTORY + 1) + _COMMAND
PORTS = [("input", [_INPUTS]), ("output", [JOINTS])]
_RATE_SCALE = np.array([0.25] * 3 + [0 if "ankle" in name else 0.05 for name in MOTORS])

_LEAD = 3  # steps
_GAIN, _FASTEST, _TURN_GAIN, _FASTEST_TURN = 8.0, 0.55, 2.1, 1.0  # of the velocity command: 1/s, m/s, 1/s and rad/s
_LONGER, _WIDER, _MOST_SWING = 0.95, 0.75, 0.1  # hip radians for a metre of error ahead and aside, and their limit
_THIGH, _SHIN = 0.33, 0.3  # m

_MIRROR = np.concatenate([np.arange(6), 6 + TWINS, 35 + np.arange(5), 40 + TWINS, 69 + TWINS, 98 + TWINS])
_MIRROR = (_MIRROR + _FRAME * np.arange(_HISTORY + 2)[:, None]).ravel()[:_INPUTS]
_MIRROR_SIGN = np.resize(np.concatenate([[1, -1] * 3, MIRROR_SIGNS, [-1, 1, -1, -1, 1], *[MIRROR_SIGNS] * 3]), _INPUTS)


class Twist2:
    stiffness = np.array([100, 100, 100, 150, 40, 40] * 2 + [150] * 3 + [40, 40, 40, 40, 4, 4, 4] * 2, float)
    damping = np.array([2, 2, 2, 4, 2, 2] * 2 + [4] * 3 + [5, 5, 5, 5, 0.2, 0.2, 0.2] * 2)

    def __init__(self, network: Any) -> None:
        self._network, self._input = network, np.zeros((2, _INPUTS), np.float32)
        self._now, self._past, self._command = np.split(self._input[0], [_FRAME, _INPUTS - _COMMAND])
        self._action, self._started = np.zeros(JOINTS), False
        self._stride = 0.0
        """Goes to 1 as the left foot swings, and to -1 as the right does."""

    def follow(self, reference: np.ndarray) -> None:
        self._poses, ahead = planar(reference), reference[_LEAD:-1]
        rates = between(self._poses[_LEAD:-1], self._poses[_LEAD + 1 :]) * TRACKER_RATE
        tilt, legs = euler(ahead[:, 3:7])[:, :2], ahead[:, 7:19].reshape(-1, 2, 6)
        self._commands = np.hstack([rates[:, :2], ahead[:, 2:3], tilt, rates[:, 2:], ahead[:, 7:]])
        thigh = legs[..., 0] + tilt[:, 1:]
        reach = (_THIGH * np.cos(thigh) + _SHIN * np.cos(thigh + legs[..., 3])) * np.cos(legs[..., 1])
        self._swinging = 0.14 * ((reach[:, 1] - reach[:, 0]) / 0.03).clip(-1, 1)

    def targets(self, step: int, state: np.ndarray, rates: np.ndarray) -> np.ndarray:
        roll, pitch, yaw = euler(state[3:7]).tolist()
        self._steer(step, complex(state[0], state[1]), yaw)
        scaled = rates * _RATE_SCALE
        self._now[:] = np.concatenate(
            [self._command, scaled[:3], (roll, pitch), state[7:] - _DEFAULT, scaled[3:], self._action]
        )
        if not self._started:
            self._past[:], self._started = np.tile(self._now, _HISTORY), True
        self._input[1] = self._input[0, _MIRROR] * _MIRROR_SIGN
        plain, mirrored = self._network.run(None, {"input": self._input})[0]
        self._action = (plain + mirrored[TWINS] * MIRROR_SIGNS) / 2
        self._past[:-_FRAME], self._past[-_FRAME:] = self._past[_FRAME:], self._now
        return _DEFAULT + 0.5 * self._action.clip(-10, 10)

    def _steer(self, step: int, place: complex, yaw: float) -> None:
        """Set the command, corrected for being off the path. Velocity alone moves it little, so steps change too."""
        x, y, heading = self._poses[step].tolist()
        error, command = (complex(x, y) - place) * complex(math.cos(yaw), -math.sin(yaw)), self._command
        command[:] = self._commands[step]
        command[0] += _within(_GAIN * error.real, _FASTEST)
        command[1] += _within(_GAIN * error.imag, _FASTEST)
        command[5] += _within(_TURN_GAIN * math.remainder(heading - yaw, math.tau), _FASTEST_TURN)
        self._stride = _within(self._stride + self._swinging[step], 1)
        ahead, left = (
            _within(swing, _MOST_SWING) * self._stride for swing in (_LONGER * error.real, _WIDER * error.imag)
        )
        command[6:18] += (-ahead, left, 0, 0, ahead, -left, ahead, -left, 0, 0, -ahead, left)


def _within(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
