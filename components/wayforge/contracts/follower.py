"""Waypoints to velocities that a robot can follow, given its lag and its limits. Plane vectors are complex numbers."""

import cmath
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from wayforge.contracts.frames import compose, wrap
from wayforge.contracts.policy import ActionChunk
from wayforge.contracts.robot import CONTROL_PERIOD, Body

_STEPS = 5  # points of the plan between two waypoints
_TICK = CONTROL_PERIOD / _STEPS
_LEVER = 0.3  # m: a radian of heading counts as this much distance
_PURSUIT, _STEERING = 0.35, 3.0  # m to the point that a base with no side speed steers at; rad/s for each radian off
_ASKEW = 0.25, 0.7  # rad off that point at which it starts to slow down, and at which it only turns
_BRAKING = 0.7  # the share of each acceleration limit that is planned on


class Velocity(NamedTuple):
    """In the body frame: m/s, m/s and rad/s."""

    forward: float = 0.0
    left: float = 0.0
    turn: float = 0.0


def within(body: Body, wanted: Velocity, before: Velocity, seconds: float) -> Velocity:
    """The nearest velocity to `wanted` that the body allows, that long after it had `before`."""
    side = body.max_speed if body.max_side_speed is None else body.max_side_speed
    linear = complex(wanted.forward, wanted.left if side else 0)
    linear /= max(abs(linear) / body.max_speed, abs(linear.imag) / (side or 1), 1)
    turn = _clip(wanted.turn, body.max_turn_rate)
    if body.acceleration:
        change = linear - complex(before.forward, before.left)
        linear -= change * (1 - min(body.acceleration * seconds / max(abs(change), 1e-9), 1))
    if body.turn_acceleration:
        turn = before.turn + _clip(turn - before.turn, body.turn_acceleration * seconds)
    return Velocity(linear.real, linear.imag, turn)


class Follower:
    """It steers from where the robot will be when a command takes hold, and brakes in time for what the plan asks."""

    def __init__(self, body: Body) -> None:
        self.body, self._chunk, self._sent = body, None, deque[tuple[float, Velocity]]()

    def command(self, chunk: ActionChunk | None, pose: np.ndarray, measured: float, now: float) -> Velocity:
        """`pose` is the odometry at the time `measured`. With no chunk, it slows to a halt."""
        then, before = self._sent[-1] if self._sent else (now - _TICK, Velocity())
        wanted = Velocity()
        if chunk:
            wanted = self._pursue(chunk, *self._foresee(pose, measured - self.body.lag, now), now + self.body.lag)
        self._sent.append((now, within(self.body, wanted, before, min(now - then, CONTROL_PERIOD))))
        while len(self._sent) > 1 and self._sent[1][0] < now - self.body.lag - 1:
            self._sent.popleft()
        return self._sent[-1][1]

    def _foresee(self, pose: np.ndarray, since: float, now: float) -> tuple[complex, float]:
        """The place and heading after the commands that were sent between two times."""
        place, yaw = complex(pose[0], pose[1]), float(pose[2])
        ends = [time for time, _ in self._sent][1:]
        for (start, velocity), end in zip(self._sent, [*ends, now], strict=False):
            seconds = max(end - max(start, since), 0)
            place += seconds * complex(*velocity[:2]) * cmath.exp(1j * (yaw + velocity.turn * seconds / 2))
            yaw += velocity.turn * seconds
        return place, yaw

    def _pursue(self, chunk: ActionChunk, place: complex, yaw: float, due: float) -> Velocity:
        if chunk is not self._chunk:
            self._chunk, (self._places, self._yaws) = chunk, _plan(chunk)  # type: ignore[assignment]
        places, yaws = (self._places - place) * cmath.exp(-1j * yaw), self._yaws - self._yaws[0]
        yaws = yaws + wrap(self._yaws[0] - yaw)
        # A robot that is behind its plan keeps to the path, and does not cut across to where it should be by now.
        latest = min(max(round((due - chunk.time) / _TICK), 0), len(places) - 1 - _STEPS)
        reached = int(np.argmin(np.hypot(np.abs(places), _LEVER * yaws)[: latest + 1]))
        places, yaws = places[reached:], yaws[reached:]
        linear, turn = places[_STEPS] / CONTROL_PERIOD, yaws[_STEPS] / CONTROL_PERIOD
        strides, sweep = np.abs(np.diff(places)), np.max(yaws * np.sign(turn))
        travelled = np.cumsum(strides)
        if self.body.max_side_speed == 0:
            aim = places[1 + int(np.searchsorted(travelled[:-1], _PURSUIT))]
            off = cmath.phase(aim)
            if travelled[2 * _STEPS - 1 :][:1].sum() > 0.06 and abs(aim) > 0.1:
                turn, sweep = _STEERING * off, abs(off)
            linear = max(linear.real, 0) * np.interp(abs(off), _ASKEW, (1, 0))
        if rate := self.body.acceleration:
            squared = ((strides / _TICK) ** 2 + 2 * _BRAKING * rate * travelled)[travelled > 0.02]
            linear /= max(abs(linear) / math.sqrt(squared.min(initial=np.inf)), 1)
        if self.body.turn_acceleration:
            turn = _clip(turn, math.sqrt(2 * _BRAKING * self.body.turn_acceleration * sweep))
        return Velocity(float(linear.real), float(linear.imag), float(turn))


def _plan(chunk: ActionChunk) -> tuple[np.ndarray, np.ndarray]:
    """Places and unwrapped headings in the odometry frame, a tick apart from the chunk's origin."""
    poses = np.vstack([chunk.origin, compose(chunk.origin, chunk.waypoints)])
    at, known = np.arange(_STEPS * len(chunk.waypoints) + 1) / _STEPS, np.arange(len(poses))
    return np.interp(at, known, poses[:, :2] @ [1, 1j]), np.interp(at, known, np.unwrap(poses[:, 2]))


def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
