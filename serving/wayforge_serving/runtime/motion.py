"""The whole-body model's chunks as one reference for a tracker, which ends on both feet when the robot must stop."""

import math
from typing import NamedTuple

import numpy as np

from wayforge.contracts.frames import between, compose
from wayforge.contracts.motion import (
    CHUNK_PERIOD,
    FRAME,
    MOTION_RATE,
    TRACKER_RATE,
    MotionChunk,
    MotionObservation,
    moved,
    planar,
    resample,
)
from wayforge_serving.runtime.g1 import clamped
from wayforge_serving.runtime.pilot import Call, FaultError, Pilot, Sensed
from wayforge_serving.runtime.stopping import settled

_LOOK_AHEAD = np.arange(TRACKER_RATE + 1) / TRACKER_RATE  # s
_EARLY = 0.02  # s by which an observation may come before it is due
_FALLEN = 0.3  # m for the pelvis


class Reference(NamedTuple):
    time: float
    frames: np.ndarray
    """[51, FRAME] in the odometry frame, at 50 Hz from `time`. Each replaces the one before."""


class MotionPilot(Pilot):
    state_size = FRAME
    _frames = np.zeros((0, FRAME))
    _origin = 0.0
    """When the first of the frames is due."""

    def pose(self, state: np.ndarray) -> np.ndarray:
        return planar(state)

    def go(self, now: float, sensed: Sensed) -> None:
        if not len(self._frames):
            self._frames, self._origin = sensed.state[None], now
        self._take_root(sensed)
        self._due, self._arrival, self._deadline = now, math.inf, now + CHUNK_PERIOD

    def halt(self, now: float, sensed: Sensed) -> None:
        super().halt(now, sensed)
        self._take_root(sensed)
        ahead = np.arange(0, max(self._end - now, 0) + 1 / MOTION_RATE, 1 / MOTION_RATE)
        self._frames, self._origin = settled(self._at(now + ahead)), now

    def step(self, now: float, sensed: Sensed) -> bool:
        latency = self.limits.motion_latency / 1000
        if now > self._deadline + 1e-6:
            raise FaultError(f"the next chunk did not arrive within {self.limits.motion_latency} ms")
        if sensed.state[2] < _FALLEN:
            raise FaultError("the robot has fallen")
        if (gap := math.dist(sensed.state[:2], self._at(sensed.time)[0, :2])) > self.limits.stray:
            raise FaultError(f"the robot is {gap:.2f} m from its reference, so something may be in its way")
        if answered := self._answered("whole-body"):
            self._merge(*answered)
            self._deadline = self._due + latency + self.limits.sensor_age
        if not self.calls and sensed.time >= self._due - _EARLY:
            committed = self._at(sensed.time + np.arange(1 + round(latency * MOTION_RATE)) / MOTION_RATE)
            seen = MotionObservation(sensed.time, sensed.images, sensed.state, self.task, committed)
            self.calls["whole-body"], self._deadline = Call(self.policy.act, seen, self.state), sensed.time + latency
            self._due = max(self._due + CHUNK_PERIOD, sensed.time + latency)
        return now >= self._arrival

    def _merge(self, seen: MotionObservation, chunk: MotionChunk) -> None:
        """What was committed stands, whatever the chunk says of it."""
        fresh = chunk.checked()[len(seen.committed) :]
        onward = clamped(np.vstack([seen.committed[-1:], fresh]), self.limits)
        self._frames, self._origin = np.vstack([seen.committed[:-1], onward]), seen.time
        self.reasoning = chunk.reasoning
        if chunk.stop:
            self._arrival = min(self._arrival, seen.time + CHUNK_PERIOD)

    def command(self, now: float, sensed: Sensed | None) -> Reference | None:
        """Nothing until the first start."""
        return Reference(now, self._at(now + _LOOK_AHEAD)) if len(self._frames) else None

    def plan(self, now: float) -> np.ndarray:
        return self._frames[max(math.ceil((now - self._origin) * MOTION_RATE), 0) + 1 :, :2]

    @property
    def _end(self) -> float:
        return self._origin + (len(self._frames) - 1) / MOTION_RATE

    def _at(self, times: np.ndarray | float) -> np.ndarray:
        return resample(self._frames, np.atleast_1d(times) - self._origin)

    def _take_root(self, sensed: Sensed) -> None:
        """Move the reference to where the robot is, so that it never strains towards a place that it was kept from."""
        wanted = planar(self._at(sensed.time)[0])
        self._frames = moved(compose(planar(sensed.state), between(wanted, np.zeros(3))), self._frames)
