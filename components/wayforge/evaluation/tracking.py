"""How well a tracker follows drills under physics: clean, with a noisy reference, and when it is pushed."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean, geometric_mean
from typing import Literal, get_args

import numpy as np

from wayforge.contracts.motion import CHUNK_FRAMES, CHUNK_PERIOD, MOTION_RATE, TRACKER_RATE, planar, resample
from wayforge.robots.g1.config import Humanoid
from wayforge.robots.g1.features import as_cues, landmarks
from wayforge.robots.g1.noise import PUSH_STEPS, SMOOTHNESS, draw_phases, waver
from wayforge.robots.g1.robot import G1
from wayforge.robots.g1.tracker import open_tracker
from wayforge.tasks.drills import SKILLS, Motion, Skill, drill
from wayforge.tasks.splits import SPLITS, Split

Condition = Literal["clean", "noisy", "pushed"]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)
SCORED = SKILLS[:5]
NOISE, PUSH, BAR = 0.05, 200.0, 0.1  # rad on every joint; N sideways on the torso, for 0.2 s; m high
_SMOOTHNESS, _BATCH = SMOOTHNESS.index(0.1), 10


def drill_jobs(
    trackers: Sequence[str | None], robot: Humanoid, runs: int, split: Split, seed: int
) -> list[Callable[[], list[dict]]]:
    """Between them, `runs` drills of each scored skill."""
    parts = [range(first, min(first + _BATCH, runs)) for first in range(0, runs, _BATCH)]
    return [partial(run_drills, trackers, robot, skill, part, split, seed) for skill in SCORED for part in parts]


def run_drills(
    trackers: Sequence[str | None], robot: Humanoid, skill: Skill, numbers: range, split: Split, seed: int
) -> list[dict]:
    """A record for each drill, condition and tracker. The trackers get the same noise, and the same push."""
    records = []
    for number in numbers:
        key = [seed, SPLITS.index(split), SKILLS.index(skill), number]
        motion = drill(skill, robot, np.random.default_rng(key), BAR)
        for condition in CONDITIONS:
            for index, path in enumerate(trackers):
                body = G1(robot.mjcf, motion.boxes, motion.frames[0], open_tracker(path, robot.mjcf))
                _perform(body, motion, condition, np.random.default_rng([*key, 1]))
                result = {
                    "fell": body.fell,
                    "touched": bool(body.touches),
                    "foot_error": _foot_error(body, motion, robot),
                }
                records.append({"tracker": index, "skill": skill, "condition": condition} | result)
    return records


def _perform(body: G1, motion: Motion, condition: Condition, rng: np.random.Generator) -> None:
    """Stream the motion in chunks, as a policy would, and stand for a second after it."""
    firsts, phase = range(0, len(motion.frames) + MOTION_RATE, CHUNK_FRAMES), draw_phases(rng, 1)
    moment, side = rng.uniform(1, len(motion.frames) / MOTION_RATE - 1.5), rng.choice([-1, 1])
    if condition == "pushed":
        yaw = planar(motion.frames[round(moment * MOTION_RATE)])[2]
        body.shove(moment, PUSH_STEPS / TRACKER_RATE, side * PUSH * np.array([-np.sin(yaw), np.cos(yaw), 0]))
    for first in firsts:
        rows = first + np.arange(3 * CHUNK_FRAMES)
        chunk = motion.frames.take(rows, 0, mode="clip")
        if condition == "noisy":
            steps = phase + np.round(rows * TRACKER_RATE / MOTION_RATE).astype(int)
            chunk = waver(chunk[None], steps[None], np.array([NOISE]), np.array([_SMOOTHNESS]), rng, held_out=True)[0]
        body.execute(chunk, CHUNK_PERIOD)
        if body.fell:
            return


def _foot_error(body: G1, motion: Motion, robot: Humanoid) -> float:
    """The mean distance in the world, while the motion lasts, from the middle of each sole to the clean reference's."""
    frames = np.array(body.frames)[: round(len(motion.frames) / MOTION_RATE * TRACKER_RATE)]
    wanted = resample(motion.frames, np.arange(len(frames)) / TRACKER_RATE)
    soles = [as_cues(landmarks(robot.mjcf), own)[:, 6:18].reshape(-1, 2, 6)[..., :3] for own in (frames, wanted)]
    return float(np.linalg.norm(soles[0] - soles[1], axis=-1).mean())


def summarise_drills(records: Sequence[dict], tracker: int) -> dict:
    """One tracker's scores. A foot error is a mean over the runs in which it stayed upright; None if it never did."""

    def column(name: str, **match: object) -> list:
        return [row[name] for row in records if (match | {"tracker": tracker}).items() <= row.items()]

    errors: dict[str, dict[str, float | None]] = {}
    for condition in CONDITIONS[:2]:
        upright = {skill: column("foot_error", skill=skill, condition=condition, fell=False) for skill in SCORED}
        means: dict = {skill: fmean(own) if own else None for skill, own in upright.items()}
        errors[condition] = {"all": geometric_mean(means.values()) if all(upright.values()) else None} | means
    untouched = {
        name: len(column("fell", skill=skill, condition="noisy", fell=False, touched=False))
        / len(column("fell", skill=skill, condition="noisy"))
        for name, skill in (("bar", "step over"), ("beam", "crouch"))
    }
    falls = {condition: float(np.mean(column("fell", condition=condition))) for condition in CONDITIONS}
    return {"foot_error": errors, "falls": falls, "untouched": untouched}
