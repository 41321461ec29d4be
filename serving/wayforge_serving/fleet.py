"""One system of a policy, answering many robots in batches, with a memory for each."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from wayforge.contracts.errors import InputError, isolated
from wayforge.contracts.policy import EpisodeState
from wayforge_serving import wire

IDLE = 120.0  # s after which a silent robot is forgotten


class Request(NamedTuple):
    robot: int | str
    tensors: wire.Tensors
    start: bool = False
    end: bool = False


class Fleet:
    """`policy` may be replaced between two calls: memories hold only what robots sent, and what they were told."""

    def __init__(
        self, policy: Any, system: str, idle: float = IDLE, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.policy, self._system, self._idle, self._clock = policy, system, idle, clock
        self._states, self._heard = dict[int | str, EpisodeState](), dict[int | str, float]()

    def __len__(self) -> int:
        return len(self._states)

    def expire(self) -> None:
        now = self._clock()
        for robot in [robot for robot, heard in self._heard.items() if now - heard > self._idle]:
            self._forget(robot)

    def answer(self, requests: Sequence[Request]) -> list[wire.Tensors | Exception]:
        """At most one request for each robot. A bad one fails alone."""
        answers = isolated(lambda some: list(map(wire.pack_answer, self._together(some))), requests, fatal=())
        for request in requests:
            if request.end:
                self._forget(request.robot)
        return answers

    def _forget(self, robot: int | str) -> None:
        self._states.pop(robot, None)
        self._heard.pop(robot, None)

    def _together(self, requests: Sequence[Request]) -> Sequence[Any]:
        seen, states = [wire.unpack(request.tensors) for request in requests], list(map(self._state, requests))
        if self._system != "slow":
            return self.policy.act(seen, states)
        decisions = self.policy.reason(seen, states)
        for state, decision in zip(states, decisions, strict=True):
            state.remember(decision)
        return decisions

    def _state(self, request: Request) -> EpisodeState:
        if request.start:
            self._states[request.robot] = EpisodeState(
                request.tensors["SEED"].item() if "SEED" in request.tensors else 0
            )
        if request.robot not in self._states:
            raise InputError(f"robot {request.robot} is unknown, or was silent for {self._idle:g} s. Start it again.")
        state, self._heard[request.robot] = self._states[request.robot], self._clock()
        decision = wire.unpack_decision(request.tensors, self.policy.rig)
        if decision and not (state.decisions and state.decisions[-1].reference.time == decision.reference.time):
            state.remember(decision)
        return state
