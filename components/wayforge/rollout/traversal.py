"""The G1 in the closed loop: a pilot gives a chunk of motion every half second, and the robot follows it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import between, compose
from wayforge.contracts.motion import (
    CHUNK_FRAMES,
    CHUNK_PERIOD,
    FRAME,
    MotionChunk,
    MotionObservation,
    MotionPolicy,
    moved,
    planar,
)
from wayforge.contracts.policy import EpisodeState
from wayforge.contracts.robot import CONTROL_PERIOD
from wayforge.render.renderer import Renderer
from wayforge.robots.g1.appearance import head_views, photograph
from wayforge.robots.g1.config import Humanoid
from wayforge.robots.g1.crouch import standing_frame
from wayforge.robots.g1.editing import Reference
from wayforge.robots.g1.flaws import Flaws, find_flaws
from wayforge.robots.g1.robot import G1
from wayforge.robots.g1.tracker import open_tracker
from wayforge.robots.odometry import Odometry
from wayforge.rollout.terms import Terms
from wayforge.tasks.surroundings import Surroundings


class Crossing:
    """One traverse episode in progress."""

    def __init__(self, around: Surroundings, humanoid: Humanoid, terms: Terms, until_touch: bool = False) -> None:
        self.around, self.episode, self.humanoid = around, around.episode, humanoid
        start = moved(np.array(self.episode.start), standing_frame(humanoid.mjcf, humanoid.gait))
        self.robot = G1(
            humanoid.mjcf,
            around.boxes,
            start,
            open_tracker(humanoid.tracker, humanoid.mjcf) if humanoid.physics else None,
        )
        self._odometry, self._pose = Odometry(terms.odometry, self.episode.seed), planar(start)
        self.stopped, self.error = False, ""
        self._until_touch, self._time_limit = until_touch, terms.step_limit * CONTROL_PERIOD

    @property
    def over(self) -> bool:
        failed = self.robot.fell or bool(self.error) or (self._until_touch and bool(self.robot.touches))
        return self.stopped or failed or self.robot.time >= self._time_limit

    @cached_property
    def reference(self) -> Reference:
        return self.around.reference(self.humanoid)

    @cached_property
    def flaws(self) -> Flaws:
        """Those of the reference."""
        return find_flaws(self.robot.model, self.reference.frames, self.reference.stance)

    @cached_property
    def renderer(self) -> Renderer:
        return self.around.course.site.renderer_of(self.around.course.scene)

    def as_sensed(self, frames: np.ndarray) -> np.ndarray:
        """World frames in the odometry frame, as it has drifted by now."""
        return moved(compose(self._odometry.pose, between(self._pose, np.zeros(3))), frames)

    def take(self, chunk: MotionChunk) -> None:
        frames = np.asarray(chunk.frames, float)
        if frames.ndim != 2 or frames.shape[1] != FRAME or not len(frames) or not np.isfinite(frames).all():
            raise ValueError(f"a chunk must hold finite frames [N, {FRAME}]")
        if not np.allclose(np.linalg.norm(frames[:, 3:7], axis=1), 1, atol=0.1):
            raise ValueError("a chunk's quaternions must have unit length")
        self._due = moved(compose(self._pose, between(self._odometry.pose, np.zeros(3))), frames)
        self.stopped = bool(chunk.stop)

    def advance(self, step: int) -> None:
        self.robot.execute(self._due, CHUNK_PERIOD)
        reached = planar(self.robot.frames[-1])
        self._odometry.advance(between(self._pose, reached))
        self._pose = reached


def expert_pilot(runs: Sequence[Crossing], step: int) -> list[MotionChunk]:
    """Streams each reference. It knows the true pose, so drifting odometry does not mislead it."""
    rests = [run.reference.frames[step * CHUNK_FRAMES :] for run in runs]
    return [
        MotionChunk(run.as_sensed(rest[: 3 * CHUNK_FRAMES + 1]), stop=len(rest) <= CHUNK_FRAMES)
        for run, rest in zip(runs, rests, strict=True)
    ]


class MotionPilot:
    """Puts a policy in the loop, and shows it only what the robot senses."""

    def __init__(self, policy: MotionPolicy) -> None:
        self.policy, self._states = policy, dict[Crossing, EpisodeState]()

    def __call__(self, runs: Sequence[Crossing], step: int) -> list[MotionChunk | Exception]:
        observations = [self._observe(run, step) for run in runs]
        return self._ask(observations, [self._states.setdefault(run, EpisodeState(run.episode.seed)) for run in runs])

    def _observe(self, run: Crossing, step: int) -> MotionObservation:
        frame, rig, mjcf = run.robot.frames[-1][None], self.policy.rig, run.humanoid.mjcf
        images = np.zeros((0, 0, 0, 3), np.uint8)
        if rig:
            views = head_views(mjcf, rig, frame, rig.mounts, np.ones_like(rig.mounts))
            images = photograph(mjcf, run.renderer, views, frame)[0]
        return MotionObservation(step * CHUNK_PERIOD, images, run.as_sensed(frame[0]), run.episode.instruction)

    def _ask(self, observations: list[MotionObservation], states: list[EpisodeState]) -> list[MotionChunk | Exception]:
        try:
            return [chunk for _, chunk in zip(states, self.policy.act(observations, states), strict=True)]
        except InputError:
            raise
        except Exception as error:
            if len(states) == 1:
                return [error]
            return [self._ask([seen], [state])[0] for seen, state in zip(observations, states, strict=True)]
