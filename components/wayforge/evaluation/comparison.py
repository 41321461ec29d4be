"""Whether two builds of one policy give the same answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wayforge.contracts.motion import MotionChunk
from wayforge.contracts.policy import ActionChunk, Decision, EpisodeState


def same(ours: Decision | ActionChunk | MotionChunk, theirs: Any) -> bool:
    """To a millimetre or a milliradian."""
    fields = {
        Decision: ("pixel", "target", "step", "absent"),
        ActionChunk: ("waypoints", "arrive"),
        MotionChunk: ("frames", "stop"),
    }[type(ours)]
    return all(np.allclose(getattr(ours, name), getattr(theirs, name), 0, 1e-3, equal_nan=True) for name in fields)


class Compared:
    """`driver` drives, and `witness` is asked the same. Two closed loops would part through rounding alone."""

    def __init__(self, driver: Any, witness: Any) -> None:
        self._driver, self._witness, self.rig, self.close = driver, witness, driver.rig, driver.close
        self.agreed: dict[int, bool] = {}
        """By each episode's seed: whether every answer was the same."""

    def reason(self, observations: Sequence[Any], states: Sequence[EpisodeState]) -> Any:
        return self._ask("reason", observations, states)

    def act(self, observations: Sequence[Any], states: Sequence[EpisodeState]) -> Any:
        return self._ask("act", observations, states)

    def _ask(self, call: str, observations: Sequence[Any], states: Sequence[EpisodeState]) -> Any:
        twins = [state.scratch.setdefault("witness", EpisodeState(state.seed, state.decisions)) for state in states]
        answers = getattr(self._driver, call)(observations, states)
        for state, ours, theirs in zip(states, answers, getattr(self._witness, call)(observations, twins), strict=True):
            self.agreed[state.seed] = self.agreed.get(state.seed, True) and same(ours, theirs)
        return answers
