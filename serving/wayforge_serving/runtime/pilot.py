"""What the runtime's two pilots share. All times are on the robot's own clock: the server's is never read."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import PositiveFloat

from wayforge.contracts.policy import EpisodeState
from wayforge.settings import Settings


class Limits(Settings):
    """Seconds, metres and radians."""

    sensor_age: PositiveFloat = 0.35
    """The longest wait for an observation, and the longest that a camera may show one picture on the move."""
    action_age: PositiveFloat = 0.5
    """Waypoints are followed for at most this long after the observation that they answer."""
    decision_age: PositiveFloat = 5.0
    rate: PositiveFloat = 10.0
    """Calls of the fast system a second."""
    speed: PositiveFloat = 1.0
    turn_rate: PositiveFloat = 2.4
    """For the planar robot, the checkpoint's own limits hold if they are lower."""
    motion_latency: Literal[100, 200, 300] = 200
    """Milliseconds within which a whole-body chunk must arrive. That much of the one before is committed."""
    joint_speed: PositiveFloat = 20.0
    pelvis_speed: PositiveFloat = 1.8
    """At any moment: a step over a bar needs 1.5 m/s."""
    stray: PositiveFloat = 0.5
    """How far the G1 may be from its reference."""


class FaultError(Exception):
    """The robot must stop."""


class Sensed(NamedTuple):
    time: float
    images: np.ndarray
    state: np.ndarray
    """The odometry pose [3], or the G1's frame [FRAME]."""


class Call(Future):
    """A question to the policy, on a thread of its own, which nothing ever waits for."""

    def __init__(self, ask: Callable[[list, list], Any], seen: Any, state: EpisodeState) -> None:
        super().__init__()
        self.seen, self.seconds = seen, 0.0
        threading.Thread(target=self._ask, args=(ask, state), daemon=True).start()

    def _ask(self, ask: Callable[[list, list], Any], state: EpisodeState) -> None:
        started = time.monotonic()
        try:
            (answer,) = ask([self.seen], [state])
        except Exception as error:
            self.set_exception(error)
        else:
            self.seconds = time.monotonic() - started
            self.set_result(answer)


class Pilot(ABC):
    """Asks a policy on time, and turns its chunks into commands."""

    state_size: int

    def __init__(self, policy: Any, limits: Limits) -> None:
        self.policy, self.limits, self.state = policy, limits, EpisodeState(0)
        self.calls: dict[str, Call] = {}
        """Those in flight, by system."""
        self.latency: dict[str, float] = {}
        self.reasoning, self._disowned = "", set[Call]()

    def begin(self, task: Any) -> None:
        """A new episode, with no memory."""
        if self.state.scratch and hasattr(self.policy, "forget"):
            threading.Thread(target=self.policy.forget, args=(self.state,), daemon=True).start()
        self.task, self.state, self.calls, self.reasoning = task, EpisodeState(0), {}, ""

    def halt(self, now: float, sensed: Sensed) -> None:
        """Come to rest, and disown every answer that is on its way."""
        self._disowned = set(self.calls.values())

    def _answered(self, system: str) -> tuple[Any, Any] | None:
        """The observation and the answer of a call that has just returned."""
        if system not in self.calls or not self.calls[system].done():
            return None
        if (call := self.calls.pop(system)) in self._disowned:
            return None
        if error := call.exception():
            raise FaultError(f"the policy failed: {error}")
        self.latency[system] = call.seconds
        return call.seen, call.result()

    @abstractmethod
    def pose(self, state: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def go(self, now: float, sensed: Sensed) -> None:
        """Set off, or go on after a halt."""

    @abstractmethod
    def step(self, now: float, sensed: Sensed) -> bool:
        """Take answers and ask questions. Returns whether the robot has arrived, and raises if it must stop."""

    @abstractmethod
    def command(self, now: float, sensed: Sensed | None) -> Any: ...

    @abstractmethod
    def plan(self, now: float) -> np.ndarray:
        """[N, 2]: the way ahead, in the odometry frame. It is empty at rest."""
