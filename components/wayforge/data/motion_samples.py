"""Turns a traverse dataset's rows into the whole-body model's inputs and labels (TANGO 3.3 and Appendix A)."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wayforge.contracts.frames import bearing, between, compose, to_body, wrap
from wayforge.contracts.motion import CHUNK_FRAMES, FRAME, JOINTS, MOTION_RATE, moved, planar
from wayforge.data.reader import Frames, flipped
from wayforge.data.schema import Description
from wayforge.models.whole_body.config import History
from wayforge.models.whole_body.memory import HALTING, Situation, anchor_of, history_ages
from wayforge.models.whole_body.questions import QUESTIONS
from wayforge.models.whole_body.target import HORIZON, LONGEST_PREFIX, PATCH, PLANAR, TARGET, as_target
from wayforge.robots.g1.model import joints, mirrored
from wayforge.robots.g1.noise import displaced
from wayforge.tasks.traverse_words import reworded
from wayforge.world.procedural.obstacles import BEHAVIOURS

# By behaviour: walk, stride, sidle and squat.
_UPSAMPLING, _TURN_UPSAMPLING, _SHARP_TURN = np.array([1, 2.5, 3, 1.7]), 1.5, 0.25  # the last in rad a row
_APPROACH = 1.5  # m before an obstacle, at which the robot must commit to its behaviour
_SIDLE = 1 + BEHAVIOURS.index("sidle")
_WEIGHTS = np.ones((4, TARGET))
_WEIGHTS[1, joints("hip_pitch", "knee", "waist_pitch", "shoulder_pitch")] = 2
_WEIGHTS[2, joints("shoulder_pitch", "shoulder_roll", "shoulder_yaw")] = 2
_WEIGHTS[3, joints("hip_pitch", "knee", "waist_pitch")] = 2
_WEIGHTS[:, PLANAR] = np.array([[8], [12], [16], [8]])
_FLOORS = np.repeat([0.1, 0.1, 0.04, 0.06, 0.04], [JOINTS, 6, 2, 1, 1])  # of the standard deviations
_FIRST_STEPS, _SETTING_OFF = 2, 9  # rows
_RETURN = 0.3  # s: the time constant of the way back to the reference
_SLIP = np.array([0.04, 0.08, 0.25])  # m/s and rad/s by which a committed prefix wanders
_MISLED = 0.04  # the share of rows that get another's instruction, so that a lost robot still keeps off walls
_TREMOR, _SENSING = 0.015, 0.015  # rad on the prefix's joints, and on the sensed ones


class Labels(NamedTuple):
    chunk: np.ndarray
    """[B, HORIZON, TARGET]."""
    weights: np.ndarray
    answers: np.ndarray
    """[B, questions]: bins."""
    ranges: np.ndarray


def upsampling(frames: Frames) -> np.ndarray:
    """How often each row is drawn, against a row of plain walking."""
    turns = np.abs(wrap(np.diff(planar(frames["action"][:, [0, -1]])[..., 2])[:, 0]))
    kind, reach, _ = frames["world.obstacle"].T
    choosing = np.where(frames["frame_index"] < _SETTING_OFF, 1.5, 1) * np.where(
        turns > _SHARP_TURN, _TURN_UPSAMPLING, 1
    )
    return _UPSAMPLING[kind.astype(int) * (reach < _APPROACH)] * choosing


def target_statistics(folders: Iterable[Path]) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the floored deviation [HORIZON, TARGET] of every training chunk and of its mirror image."""
    sums, count = np.zeros((2, HORIZON, TARGET)), 0
    for folder in folders:
        for number in Description.read(folder).files_of("train"):
            frames = Frames(folder, [number])
            chunks = reference_chunks(frames, np.arange(len(frames)))
            targets = as_target(np.concatenate([chunks, mirrored(chunks)]))
            sums, count = sums + np.array([targets.sum(0), np.square(targets).sum(0)]), count + len(targets)
    mean, square = sums / count
    return mean, np.maximum(np.sqrt((square - mean**2).clip(0)), _FLOORS)


def _ends(frames: Frames, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last row of each row's episode."""
    lasts = np.flatnonzero(frames["stop"])
    return rows - frames["frame_index"][rows], lasts[np.searchsorted(lasts, rows)]


def reference_chunks(frames: Frames, rows: np.ndarray) -> np.ndarray:
    """[B, 1 + HORIZON, FRAME]: each row's anchor and what follows it. The episode's last frame is held."""
    first, last = _ends(frames, rows)
    at = rows[:, None] * CHUNK_FRAMES + np.arange(-1, HORIZON)
    return (
        frames["action"]
        .reshape(-1, FRAME)[at.clip(first[:, None] * CHUNK_FRAMES, (last[:, None] + 1) * CHUNK_FRAMES - 1)]
        .astype(float)
    )


def motion_samples(
    frames: Frames, rows: np.ndarray, history: History, mirror: bool, rng: np.random.Generator
) -> tuple[Situation, Labels]:
    """Half of them are seen in a mirror, if `mirror` is set and each camera is its own twin."""
    count, (first, last), twins = len(rows), _ends(frames, rows), frames.rig.mirror
    mirror = mirror and twins is not None and np.array_equal(twins, np.arange(len(twins)))
    # The left foot starts a walk, and the left shoulder leads into a gap. A model that saw both would try their mean.
    sided = (rows - first < _FIRST_STEPS) | (frames["world.obstacle"][rows, 0] == _SIDLE)
    flip = (rng.random(count) < 0.5) & mirror & ~sided
    sides, prefix = (
        np.where(flip, -1, 1),
        PATCH * rng.choice(LONGEST_PREFIX // PATCH + 1, count, p=[0.15, 0.2, 0.45, 0.2]),
    )
    reference, offsets = reference_chunks(frames, rows), frames["world.offset"][rows].astype(float)
    chunks, state = _recovering(reference, offsets, prefix, rng), frames["observation.state"][rows].astype(float)
    state = displaced(state, _SENSING * rng.standard_normal((count, FRAME - 1)))
    chunks[flip], state[flip] = mirrored(chunks[flip]), mirrored(state[flip])

    # The trail is the reference's, or it would give the offset away, and the cameras would go unread.
    before = rows[:, None] - np.arange((rows - first).max() + 1)
    trail = anchor_of(
        frames["action"]
        .reshape(-1, FRAME)[np.maximum(before * CHUNK_FRAMES - 1, first[:, None] * CHUNK_FRAMES), :7]
        .astype(float)
    )
    wander = rng.standard_normal(trail[..., :3].shape) * rng.uniform(0.5, 2.5, (count, 1, 1))
    trail[..., :3] += np.cumsum(wander * [0.012, 0.012, 0.025], 1)
    trail[..., 1:3] *= sides[:, None, None]
    trail[before < first[:, None]] = np.nan
    ages = history_ages(history, 64 * (1 + int((rows - first).max()) // 64))[rows - first]
    images, ranges = frames.images(rows[:, None] - ages.clip(0)), frames["world.ranges"][rows]
    images[flip], ranges[flip] = flipped(images[flip]), ranges[flip][..., ::-1]
    tasks = frames["task_index"][np.where(rng.random(count) < _MISLED, np.roll(rows, 1), rows)]
    texts = [reworded(frames.instructions[task], bool(side), rng) for task, side in zip(tasks, flip, strict=True)]

    halting = last - rows < HALTING
    situation = Situation(texts, images, ages, state, chunks[:, : 1 + LONGEST_PREFIX], prefix, trail, halting, rows)
    answers = _answers(frames, rows, last, compose(planar(reference[:, 0]), offsets), sides)
    return situation, Labels(as_target(chunks), _WEIGHTS[frames["behaviour"][rows]], answers, ranges)


def _recovering(reference: np.ndarray, offsets: np.ndarray, prefix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Chunks that start `offsets` from the reference, keep their error while committed, and then return to it."""
    poses, times = planar(reference), np.arange(1 + HORIZON) / MOTION_RATE
    since = ((times - prefix[:, None] / MOTION_RATE).clip(0) / _RETURN)[..., None]
    slip = _SLIP * rng.standard_normal((len(poses), 1, 3)) * rng.uniform(0, 2, (len(poses), 1, 1))
    slip = slip * _RETURN * np.tanh(times / _RETURN)[:, None]
    errors = compose(compose(poses[:, :1], offsets[:, None]), between(poses[:, :1], poses) + slip) - poses
    errors[..., 2] = wrap(errors[..., 2])
    back = since / np.maximum(1, np.abs(offsets[:, None]) * [0, 0, 1.5])  # a wide turn takes longer
    chunks = moved(poses + errors * (1 + back) * np.exp(-back), moved(between(poses, np.zeros(3)), reference))
    chunks[..., 7:] += _TREMOR * rng.standard_normal((len(poses), 1, JOINTS)) * (1 + 4 * since) * np.exp(-4 * since)
    return chunks


def _answers(frames: Frames, rows: np.ndarray, last: np.ndarray, poses: np.ndarray, sides: np.ndarray) -> np.ndarray:
    later = np.minimum(rows[:, None] + np.arange((last - rows).max() + 1), last[:, None])
    places = frames["action"][later, 0, :2]
    walked = np.cumsum(np.linalg.norm(np.diff(places, axis=1, prepend=places[:, :1]), axis=-1), 1)
    ahead = {
        name: places[np.arange(len(rows)), (walked[:, :-1] < metres).sum(1)]
        for name, metres in (("way", 0.8), ("further", 2.5), ("beyond", 5))
    }
    kind, reach, level = frames["world.obstacle"][rows].T
    towards = np.column_stack([places[:, 0], bearing(ahead["way"] - places[:, 0])])
    truth = {"left": walked[:, -1], "obstacle": kind, "reach": np.where(kind > 0, reach, np.inf), "level": level}
    truth |= {name: sides * bearing(to_body(poses, point)) for name, point in ahead.items()}
    truth["aside"] = sides * to_body(towards, poses)[:, 1]
    return np.stack([question.bins(truth[name]) for name, question in QUESTIONS.items()], 1)
