"""The G1 in the closed loop: a pilot gives a chunk of motion every half second, and the robot follows it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import isolated
from wayforge.contracts.frames import between, compose
from wayforge.contracts.motion import (
    CHUNK_FRAMES,
    CHUNK_PERIOD,
    MOTION_RATE,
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

    def __init__(
        self, around: Surroundings, humanoid: Humanoid, terms: Terms, until_touch: bool = False, late: bool = False
    ) -> None:
        """If it is `late`, each chunk arrives `terms.motion_latency` after it was asked for."""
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
        self._delay = late * terms.motion_latency * MOTION_RATE // 1000
        self._old = self._new = self.as_sensed(start[None])
        self.seam_jumps: list[float] = []
        """Rad/s: the mean change in the joints' speeds where each chunk took over from the one before."""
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

    @property
    def committed(self) -> np.ndarray:
        """In the odometry frame: what is due from now until the next chunk arrives."""
        return self._old.take(np.arange(1 + self._delay), 0, mode="clip")

    def take(self, chunk: MotionChunk) -> None:
        self._new, self.stopped = chunk.checked(), bool(chunk.stop)

    def advance(self, step: int) -> None:
        if waiting := self._delay / MOTION_RATE:
            self.robot.execute(self._in_the_world(self._old), waiting)
            seam = np.vstack([self.committed[-2:], self._new.take(self._delay + 1, 0, mode="clip")])[:, 7:]
            self.seam_jumps.append(MOTION_RATE * np.abs(np.diff(seam, 2, axis=0)).mean())
        self.follow(self._new[min(self._delay, len(self._new) - 1) :], CHUNK_PERIOD - waiting)
        self._old = self._new[min(CHUNK_FRAMES, len(self._new) - 1) :]

    def follow(self, frames: np.ndarray, seconds: float, rate: int = MOTION_RATE) -> None:
        """Execute frames of the odometry frame, and count the way in the odometry."""
        if not self.robot.fell:
            self.robot.execute(self._in_the_world(frames), seconds, rate)
        reached = planar(self.robot.frames[-1])
        self._odometry.advance(between(self._pose, reached))
        self._pose = reached

    def sense(self, rig: Rig | None) -> tuple[np.ndarray, np.ndarray]:
        """The robot's views, and its frame as its odometry has it."""
        frame, mjcf, images = self.robot.frames[-1][None], self.humanoid.mjcf, np.zeros((0, 0, 0, 3), np.uint8)
        if rig:
            views = head_views(mjcf, rig, frame, rig.mounts, np.ones_like(rig.mounts))
            images = photograph(mjcf, self.renderer, views, frame)[0]
        return images, self.as_sensed(frame[0])

    def _in_the_world(self, frames: np.ndarray) -> np.ndarray:
        return moved(compose(self._pose, between(self._odometry.pose, np.zeros(3))), frames)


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
        seen = {
            run: MotionObservation(
                step * CHUNK_PERIOD, *run.sense(self.policy.rig), run.episode.instruction, run.committed
            )
            for run in runs
        }

        def ask(some: Sequence[Crossing]) -> Sequence[MotionChunk]:
            states = [self._states.setdefault(run, EpisodeState(run.episode.seed)) for run in some]
            return self.policy.act([seen[run] for run in some], states)

        return isolated(ask, runs)
