"""Real observations for the inference benchmarks: what a policy saw as it drove through test scenes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from wayforge.contracts.motion import MotionChunk
from wayforge.contracts.policy import ActionChunk, EpisodeState, Policy
from wayforge.evaluation.benchmark import draw_episodes
from wayforge.evaluation.evaluator import run_episodes
from wayforge.evaluation.traversals import run_traversals
from wayforge.robots.g1.config import Humanoid
from wayforge.rollout.terms import Terms
from wayforge.tasks.splits import SceneSet
from wayforge.tasks.traverse import BODY

STEPS = 200


def numbers_of(chunk: ActionChunk | MotionChunk) -> np.ndarray:
    return chunk.waypoints if isinstance(chunk, ActionChunk) else chunk.frames


class Recording:
    """`STEPS` observations, of as many episodes as that takes, which are replayed as one that never ends."""

    def __init__(self, policy: Any) -> None:
        self.rig, self._policy, self._seen = policy.rig, policy, list[Any]()
        self.planar = isinstance(policy, Policy)
        for number in count(1):
            scene = SceneSet(generated=number).sources("test", 0)[-1:]
            if self.planar:
                run_episodes(self, draw_episodes(scene, 1, 0, policy.body), policy.body, Terms())
            else:
                run_traversals(self, draw_episodes(scene, 1, 0, BODY, case="traverse"), Humanoid(), Terms())
            if len(self._seen) >= STEPS:
                break

    def reason(self, observations: Sequence[Any], states: Sequence[EpisodeState]) -> Any:
        return self._policy.reason(observations, states)

    def act(self, observations: Sequence[Any], states: Sequence[EpisodeState]) -> Any:
        self._seen += observations
        return self._policy.act(observations, states)

    def at(self, step: int, robot: int = 0) -> Any:
        """One pixel of each view is marked with the step and the robot, so that no frame is ever seen twice."""
        seen = self._seen[(step + 13 * robot) % STEPS]
        images = seen.images.copy()
        images[:, 0, 0] = step % 256, step // 256, robot
        return replace(seen, time=float(step), images=images)
