"""The two systems as one policy. The evaluator and Triton both run this object."""

from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

import numpy as np

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import bearing, between, to_body, to_world
from wayforge.contracts.language import PLANAR_TASKS, check_task, progress_in_words, steps_of
from wayforge.contracts.policy import ActionChunk, Decision, EpisodeState, Observation
from wayforge.contracts.robot import Body
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.slow_fast.fast import FastSystem
from wayforge.models.slow_fast.inputs import FastInput, SlowInput, fast_text, leg_memory, slow_text
from wayforge.models.slow_fast.slow import SlowSystem
from wayforge.models.slow_fast.vocabulary import task_token

_SAME_PLACE, _SAME_WAY = 0.9, 0.6  # m and rad: the spreads within which a decision counts as a repeat
_UNDERFOOT = 1.2  # m within which a target that no camera shows is still where it was last seen
_EXPLORING = "point", "object"
_KEPT, _APART = 22, 0.19  # recent observations, and the s between them
_USUAL_DETOUR = 4.0  # m by which a good route may take the robot away from its goal


class SlowFastPolicy:
    def __init__(
        self,
        config: SlowFastConfig,
        rig: Rig,
        body: Body,
        slow: SlowSystem | None = None,
        fast: FastSystem | None = None,
    ) -> None:
        self.config, self.rig, self.body = config, rig, body
        self.fast = fast or FastSystem(config, rig, body)
        self.slow = slow or SlowSystem(config, rig)
        self._ground = lru_cache(2**12)(lambda *pixel: rig.ground_points(np.array([pixel]))[0])
        known = self.slow.backbone.tokenizer.get_vocab()
        self.tasks = tuple(task for task in PLANAR_TASKS if task_token(task) in known)
        self.sight = self.slow.sight
        self.graphs = {"see": self.sight.graph, "slow": self.slow.graph, "fast": self.fast.graph}

    def ready(self, device: str) -> "SlowFastPolicy":
        """Set for inference on `device`."""
        self.fast.to(device).eval()
        self.slow.backbone.model.to(device).eval()
        return self

    def reason(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> list[Decision]:
        images, poses, goals = self._stack(observations)
        latest = _recall(observations, states, 1)
        trail = np.array(
            [[past.reference.odometry for past in _recall(observations, states, ago)] for ago in self.config.trail]
        )
        trail = to_body(poses, trail.reshape(-1, len(poses), 3)).transpose(1, 0, 2)
        given = SlowInput(images, goals, self._carry(latest, poses), trail, self._history(observations, states))
        if self.config.speaks:
            self.slow.backbone.check_legible(seen.instruction for seen in observations if seen.task != "point")
            tasks, around = [seen.task for seen in observations], self.config.slow.steps_shown
            given = given._replace(
                goal=self._targets(observations, states, goals),
                tasks=tasks,
                texts=[
                    slow_text(seen.task, seen.instruction, _step(seen, past), around)
                    for seen, past in zip(observations, latest, strict=True)
                ],
                legs=leg_memory(poses, *np.swapaxes(list(map(_beginnings, observations, states)), 0, 1)),
            )
        reluctance = [
            self.config.slow.revisit_penalty * self._repeats(seen.odometry, state) * (seen.task in _EXPLORING)
            + (self.config.slow.retreat_penalty * self._retreat(seen, state) if seen.task == "point" else 0)
            for seen, state in zip(observations, states, strict=True)
        ]
        answers = zip(*self.slow.answer(given, np.array(reluctance)), strict=True)
        return [
            _decision(seen, past, *answer) for seen, past, answer in zip(observations, latest, answers, strict=True)
        ]

    def act(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> list[ActionChunk]:
        images, poses, goals = self._stack(observations)
        latest = _recall(observations, states, 1)
        given = FastInput(
            images, goals, np.array([past.pixel for past in latest]), self._carry(latest, poses), None, None
        )
        if self.config.speaks:
            told = zip(observations, latest, strict=True)
            texts = [fast_text(seen.task, seen.instruction, _step(seen, past), past.reasoning) for seen, past in told]
            given = given._replace(goal=self._targets(observations, states, goals), texts=texts)
        if self.fast.encoder.reads_reference:
            reference = np.stack([past.reference.images for past in latest])
            given = given._replace(reference=reference, history=self._history(observations, states))
        if self.config.fast.memory:
            recent = [self._recent(seen, state) for seen, state in zip(observations, states, strict=True)]
            views = np.array([[past.images[self.rig.front] for past in own] for own in recent])
            passed = between(poses[:, None], np.array([[past.odometry for past in own] for own in recent]))
            given = given._replace(recent=views, passed=passed)
        return [
            ActionChunk(seen.time, seen.odometry, waypoints * (not past.absent), flags[0] | past.absent, *flags[1:])
            for seen, past, waypoints, flags in zip(observations, latest, *self.fast.steer(given), strict=True)
        ]

    def _stack(self, observations: Sequence[Observation]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Images, odometry poses, and goals in the body frame."""
        for seen in observations:
            self.rig.check(seen.images)
            check_task(seen.task, seen.instruction, self.tasks)
        poses, goals = (
            np.array([seen.odometry for seen in observations]),
            np.array([seen.goal for seen in observations]),
        )
        if not (np.isfinite(poses).all() and np.isfinite(goals[[seen.task == "point" for seen in observations]]).all()):
            raise InputError("the odometry or the goal is not finite")
        return np.stack([seen.images for seen in observations]), poses, to_body(poses, goals)

    def _targets(
        self, observations: Sequence[Observation], states: Sequence[EpisodeState], goals: np.ndarray
    ) -> np.ndarray:
        """`goals`, with each task in words given its latest target instead."""
        targets = goals.copy()
        for target, seen, state in zip(targets, observations, states, strict=True):
            named = list(takewhile(lambda past: np.isfinite(past.target[0]), state.decisions[:-5:-1]))
            if seen.task != "point":
                shown = next((past for past in named if past.target[0] >= 0), None)
                target[:] = self._target(named[0], seen) if named else np.nan
                if shown and np.hypot(*(last := self._target(shown, seen))) < _UNDERFOOT:
                    target[:] = last
        return targets

    def _target(self, past: Decision, seen: Observation) -> np.ndarray:
        return to_body(seen.odometry, to_world(past.reference.odometry, self._ground(*past.target.tolist())))

    def _carry(self, decisions: list[Decision], poses: np.ndarray) -> np.ndarray:
        """Each decision's ground point, as it lies from `poses`."""
        origins = np.array([past.reference.odometry for past in decisions])
        return to_body(poses, to_world(origins, self._points(decisions)))

    def _points(self, decisions: list[Decision]) -> np.ndarray:
        return np.array([self._ground(*past.pixel.tolist()) for past in decisions])

    def _history(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> np.ndarray:
        views = [
            [past.reference.images[self.rig.front] for past in _recall(observations, states, ago)]
            for ago in self.config.history
        ]
        return np.array(views, np.uint8).reshape(-1, len(states), self.rig.height, self.rig.width, 3).swapaxes(0, 1)

    def _recent(self, seen: Observation, state: EpisodeState) -> list[Observation]:
        """The observation nearest to each age in `FastConfig.memory`."""
        ages, kept = self.config.fast.memory, state.scratch.setdefault("recent", deque(maxlen=_KEPT))
        if not kept or abs(seen.time - kept[-1].time) > _APART:
            kept.append(seen)
        return [min(kept, key=lambda past: abs(seen.time - age - past.time)) for age in ages]

    def _retreat(self, seen: Observation, state: EpisodeState) -> np.ndarray:
        """[directions]: how far each points away from the goal, times the ground lost since the nearest approach."""
        passed = np.array([seen.odometry, *(past.reference.odometry for past in state.decisions)])
        distances, towards = (
            np.linalg.norm(passed[:, :2] - seen.goal, axis=1),
            bearing(to_body(seen.odometry, seen.goal)),
        )
        lost = max(distances[0] - distances.min() - _USUAL_DETOUR, 0)
        return lost * (1 - np.cos(self.slow.vocabulary.direction_bearings - towards)) / 2

    def _repeats(self, pose: np.ndarray, state: EpisodeState) -> np.ndarray:
        """[directions]: how often each was chosen from about here before. Coming back shows that it led nowhere."""
        directions = self.slow.vocabulary.direction_bearings + pose[2]
        earlier = state.decisions[: -self.config.slow.revisit_grace]
        if not earlier:
            return np.zeros(len(directions))
        poses = np.array([past.reference.odometry for past in earlier])
        chosen = poses[:, 2] + bearing(self._points(earlier))
        here = np.exp(-np.sum((poses[:, :2] - pose[:2]) ** 2, 1) / (2 * _SAME_PLACE**2))
        made = ~np.isnan(chosen)
        apart = directions.astype(np.float32) - chosen[made, None].astype(np.float32)  # numpy's fast precision
        return here[made] @ np.exp((np.cos(apart) - 1) / _SAME_WAY**2)


def _step(seen: Observation, past: Decision) -> int:
    return past.step if past.reference.instruction == seen.instruction else 0


def _beginnings(seen: Observation, state: EpisodeState) -> list[np.ndarray]:
    """The odometry where the current step began, and where the one before did."""
    began = {past.step: past.reference.odometry for past in reversed(state.decisions)} or {0: seen.odometry}
    step = state.decisions[-1].step if state.decisions else 0
    return [began[step], began.get(step - 1, began[step])]


def _decision(
    seen: Observation,
    past: Decision,
    pixel: np.ndarray,
    target: np.ndarray,
    absent: bool,
    advance: bool,
    reasoning: str,
) -> Decision:
    step = 0
    if seen.task == "instruction":
        step = min(_step(seen, past) + int(advance), len(steps_of(seen.instruction)) - 1)
        reasoning = progress_in_words(seen.instruction, step)
    return Decision(seen, pixel, target, reasoning, step, bool(absent))


def _recall(observations: Sequence[Observation], states: Sequence[EpisodeState], ago: int) -> list[Decision]:
    """Each episode's decision from `ago` calls back, or its oldest; one with no pixel if it has none yet."""
    return [
        state.decisions[-min(ago, len(state.decisions))] if state.decisions else Decision(seen, np.full(3, np.nan))
        for seen, state in zip(observations, states, strict=True)
    ]
