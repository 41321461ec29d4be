"""What a whole-body policy's score is read against: TANGO's ablations, and controls that mislead it."""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
from scipy import ndimage

from wayforge.contracts.frames import between
from wayforge.contracts.motion import (
    CHUNK_FRAMES,
    MOTION_RATE,
    MotionChunk,
    MotionObservation,
    MotionPolicy,
    moved,
    planar,
)
from wayforge.contracts.policy import EpisodeState
from wayforge.planning.route import COMMAND_RATE, interpolate
from wayforge.robots.g1.config import Editing, Humanoid
from wayforge.robots.g1.crouch import standing_frame
from wayforge.robots.g1.gait import Targets, Walk
from wayforge.robots.g1.ik import Solver
from wayforge.robots.g1.model import bare_model
from wayforge.tasks.traverse import Traversal

_GAIT_LAG = 0.8  # s by which the gait's body follows its commands


class NoRtc:
    """Each chunk starts from the anchor alone, as if nothing were committed."""

    def __init__(self, policy: MotionPolicy) -> None:
        self.policy, self.rig = policy, policy.rig

    def act(self, observations: Sequence[MotionObservation], states: Sequence[EpisodeState]) -> Sequence[MotionChunk]:
        return self.policy.act([replace(seen, committed=seen.committed[:1]) for seen in observations], states)


class Planar:
    """Keeps only the policy's planar path. The plain gait walks it, or without physics the G1 slides along it."""

    def __init__(self, policy: MotionPolicy, robot: Humanoid) -> None:
        self.policy, self.rig, self.robot = policy, policy.rig, robot

    def act(self, observations: Sequence[MotionObservation], states: Sequence[EpisodeState]) -> list[MotionChunk]:
        # The policy goes on from its own chunks, since the gait is not in step with them.
        plans = [state.scratch.get("plan", seen.committed) for seen, state in zip(observations, states, strict=True)]
        nows = [round(seen.time * MOTION_RATE) for seen in observations]
        own = [
            plan.take(now + np.arange(len(seen.committed)), 0, mode="clip")
            for seen, plan, now in zip(observations, plans, nows, strict=True)
        ]
        imagined = [
            replace(seen, state=frames[0], committed=frames) for seen, frames in zip(observations, own, strict=True)
        ]
        chunks = []
        for state, plan, now, chunk in zip(states, plans, nows, self.policy.act(imagined, states), strict=True):
            held = chunk.frames.take(np.arange(max(len(chunk.frames), CHUNK_FRAMES + 1)), 0, mode="clip")
            state.scratch["plan"] = np.vstack([plan[:now], held])
            chunks.append(replace(chunk, frames=self._follow(planar(state.scratch["plan"]), now)))
        return chunks

    def _follow(self, poses: np.ndarray, now: int) -> np.ndarray:
        gait, mjcf = self.robot.gait, self.robot.mjcf
        poses[:, 2] = np.unwrap(poses[:, 2])
        poses = ndimage.uniform_filter1d(
            poses, round(2 * gait.step_time * MOTION_RATE), 0, mode="nearest"
        )  # less the sway
        if not self.robot.physics:
            return moved(poses[now:], np.tile(standing_frame(mjcf, gait), (len(poses) - now, 1)))
        times = np.arange(len(poses)) / MOTION_RATE
        path = interpolate(np.arange(_GAIT_LAG, max(times[-1], 2 * _GAIT_LAG), 1 / COMMAND_RATE), times, poses)
        walk = Walk(path[0], between(path[:-1], path[1:]) * COMMAND_RATE, gait)
        targets = walk.targets(walk.steps())
        window = Targets(*(getattr(targets, field.name)[now : len(poses)] for field in fields(targets)))
        return Solver(bare_model(mjcf), window).project()[0]


def controlled(
    control: str | None, policy: MotionPolicy, episodes: list[Traversal], robot: Humanoid
) -> tuple[MotionPolicy, list[Traversal], Humanoid]:
    """The trial, with that part of the method or of the truth taken away."""
    if control == "no-editing":
        robot = robot.model_copy(update={"editing": Editing(enabled=False)})
    elif control == "no-rtc":
        policy = NoRtc(policy)
    elif control == "planar":
        policy = Planar(policy, robot)
    elif control == "other-instruction":
        others = episodes[len(episodes) // 2 :] + episodes[: len(episodes) // 2]
        episodes = [
            replace(own, instruction=other.instruction)
            for own, other in zip(episodes, others, strict=True)
            if other is not own
        ]
    elif control == "no-beam":
        episodes = [_without_beams(episode) for episode in episodes if "squat" in episode.kinds]
    return policy, episodes, robot


def _without_beams(episode: Traversal) -> Traversal:
    kept = [number for number, obstacle in enumerate(episode.obstacles) if obstacle.kind != "squat"]
    own = tuple(kept.index(number) for number in episode.own if number in kept)
    return replace(episode, obstacles=tuple(episode.obstacles[number] for number in kept), own=own)
