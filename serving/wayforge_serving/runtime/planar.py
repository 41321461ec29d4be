"""The slow-fast model's waypoints as velocities."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from wayforge.contracts.cameras import UNSEEN
from wayforge.contracts.follower import Follower, Velocity
from wayforge.contracts.frames import bearing, to_world
from wayforge.contracts.policy import ActionChunk, Decision, Observation
from wayforge.contracts.robot import CONTROL_PERIOD, REASON_PERIOD, Body
from wayforge.contracts.scheduler import ChunkScheduler
from wayforge_serving.runtime.pilot import Call, FaultError, Limits, Pilot, Sensed

_EARLY = 0.011  # s by which a call may come before it is due, since ticks fall where they will


class WaypointPilot(Pilot):
    state_size = 3

    def __init__(self, policy: Any, limits: Limits, body: Body | None = None) -> None:
        super().__init__(policy, limits)
        body = body or getattr(policy, "body", Body(max_speed=limits.speed, max_turn_rate=limits.turn_rate))
        speed, turn_rate = min(body.max_speed, limits.speed), min(body.max_turn_rate, limits.turn_rate)
        self._scheduler, self._follower = (
            ChunkScheduler(),
            Follower(replace(body, max_speed=speed, max_turn_rate=turn_rate)),
        )

    def pose(self, state: np.ndarray) -> np.ndarray:
        return state

    def go(self, now: float, sensed: Sensed) -> None:
        self._scheduler, self._due = ChunkScheduler(), {"slow": sensed.time}
        self._deadlines, self._arrival = {"slow": now + self.limits.decision_age}, math.inf

    def halt(self, now: float, sensed: Sensed) -> None:
        super().halt(now, sensed)
        self._scheduler, self._follower = ChunkScheduler(), Follower(self._follower.body)

    def step(self, now: float, sensed: Sensed) -> bool:
        if answered := self._answered("slow"):
            self._deadlines["slow"] = answered[0].time + self.limits.decision_age
            self._decide(answered[1])
            # The robot waits for its first decision; after that it keeps moving while the next is thought out.
            self._due.setdefault("fast", sensed.time)
            self._deadlines.setdefault("fast", now + self.limits.action_age)
        if answered := self._answered("fast"):
            seen, chunk = answered
            self._scheduler.submit(ActionChunk(seen.time, seen.odometry, chunk.waypoints, chunk.arrive))
            self._deadlines["fast"] = seen.time + self.limits.action_age
        for system, deadline in self._deadlines.items():
            if now > deadline:
                raise FaultError(f"the {system} system did not answer in time")
        seen = Observation(sensed.time, sensed.images, sensed.state, *self.task)
        systems = ("slow", self.policy.reason, REASON_PERIOD), ("fast", self.policy.act, 1 / self.limits.rate)
        for system, ask, period in systems:
            if system not in self.calls and sensed.time >= self._due.get(system, math.inf) - _EARLY:
                self.calls[system] = Call(ask, seen, self.state)
                self._due[system] = max(self._due[system] + period, sensed.time + 2 * _EARLY)
        if (due := self._scheduler.target(sensed.time)) and due[1]:
            self._arrival = min(self._arrival, sensed.time + CONTROL_PERIOD)
        return now >= self._arrival

    def _decide(self, decision: Decision | None) -> None:
        if decision:
            self.state.remember(decision)
        if decision and decision.absent:
            raise FaultError("what it was asked for is not in sight")
        if decision and decision.reasoning:
            self.reasoning = decision.reasoning
        elif decision and np.isfinite(decision.pixel).all():
            view, point = int(decision.pixel[0]), self.policy.rig.ground_points(decision.pixel[None])[0]
            way = f"{abs(np.degrees(bearing(point))):.0f}° to the {'left' if point[1] > 0 else 'right'}"
            self.reasoning = (
                f"The way lies {way}, out of sight."
                if view == UNSEEN
                else f"Head {np.hypot(*point):.1f} m on and {way}, in the {self.policy.rig.names[view]} view."
            )

    def command(self, now: float, sensed: Sensed | None) -> Velocity:
        """A halt is a zero at once, and not a ramp: the base brakes as hard as it can."""
        if not sensed or not self._scheduler.target(sensed.time):
            return Velocity()
        return self._follower.command(self._scheduler.chunk, sensed.state, sensed.time, now)

    def plan(self, now: float) -> np.ndarray:
        chunk = self._scheduler.chunk
        return to_world(chunk.origin, chunk.waypoints) if chunk else np.zeros((0, 2))
