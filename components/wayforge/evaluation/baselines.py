"""What a policy's score is read against: a blind baseline, and controls that take part of its input away."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wayforge.contracts.cameras import Rig
from wayforge.contracts.frames import bearing, to_body
from wayforge.contracts.policy import ActionChunk, Decision, EpisodeState, Observation, Policy
from wayforge.tasks.task import Episode


class Straight:
    """Walks straight at the goal with its eyes shut."""

    rig: Rig | None = None

    def reason(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> list[Decision | None]:
        return [None] * len(observations)

    def act(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> list[ActionChunk]:
        goals = [np.nan_to_num(to_body(seen.odometry, seen.goal)) for seen in observations]
        return [
            ActionChunk(seen.time, seen.odometry, np.array([[*goal, bearing(goal)]]), np.array([np.hypot(*goal) < 0.2]))
            for seen, goal in zip(observations, goals, strict=True)
        ]


class NoPixel:
    """The fast system alone."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.rig = policy, policy.rig

    def reason(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> Sequence[Decision | None]:
        return [Decision(seen, np.full(3, np.nan)) for seen in observations]

    def act(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> Sequence[ActionChunk]:
        return self.policy.act(observations, states)


class ShuffledImages(NoPixel):
    """The slow system sees what another episode saw at some time; the fast system sees the truth."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        self._seen: list[tuple[int, np.ndarray]] = []

    def reason(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> list[Decision | None]:
        if len(self._seen) < 500:
            self._seen += [(state.seed, seen.images) for seen, state in zip(observations, states, strict=True)]
        swapped = list(map(self._swapped, observations, states))
        misled = [state.scratch.setdefault("misled", EpisodeState(state.seed)) for state in states]
        decisions = self.policy.reason(swapped, misled)
        for memory, decision in zip(misled, decisions, strict=True):
            if decision:
                memory.remember(decision)
        return [
            decision and replace(decision, reference=seen)
            for decision, seen in zip(decisions, observations, strict=True)
        ]

    def _swapped(self, seen: Observation, state: EpisodeState) -> Observation:
        others = [images for seed, images in self._seen if seed != state.seed] or [np.zeros_like(seen.images)]
        return replace(seen, images=others[np.random.default_rng([state.seed, int(seen.time)]).integers(len(others))])


class Blind(ShuffledImages):
    """Neither system sees its own episode."""

    def reason(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> list[Decision | None]:
        return [
            decision and replace(decision, reference=self._swapped(decision.reference, state))
            for decision, state in zip(super().reason(observations, states), states, strict=True)
        ]

    def act(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> Sequence[ActionChunk]:
        return self.policy.act(list(map(self._swapped, observations, states)), states)


def told_otherwise(episodes: Sequence[Episode]) -> list[Episode]:
    """Each with the words for another goal: its own `other`, or else the instruction of an episode far from it."""
    return [
        replace(own, instruction=own.other or episodes[number - len(episodes) // 2].instruction)
        for number, own in enumerate(episodes)
    ]


CONTROLS = {"no-pixel": NoPixel, "shuffled-images": ShuffledImages, "blind": Blind}
