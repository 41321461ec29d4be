"""The labels that tasks in words add to a demonstration: targets, progress, reasoning, and what each strip shows."""

import zlib
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from wayforge.contracts.cameras import RANGE_COLUMNS, Rig
from wayforge.contracts.frames import to_body
from wayforge.contracts.language import PLANAR_TASKS
from wayforge.rollout.scenery import Scenery
from wayforge.tasks.cases import task_of
from wayforge.tasks.task import IN_SIGHT, Cue
from wayforge.world.procedural import people
from wayforge.world.procedural.signs import UNTAUGHT

WORDS = 4  # kept for each strip
_READABLE = 0.02  # steradians of a sign


class Sighting(IntEnum):
    """Of a frame's target."""

    NONE, REMEMBERED, SEEN, ABSENT = range(4)


def word_code(word: str) -> int:
    return 1 + zlib.crc32(word.encode()) % 32767


def task_labels(
    scenery: Scenery, rig: Rig, mounts: np.ndarray, poses: np.ndarray, points: np.ndarray, cues: Sequence[Cue],
    instance: np.ndarray,
) -> dict[str, np.ndarray]:  # fmt: skip
    """`points` [N, 2] are the affordance points, and `instance` [N, V, H, W] is what was really drawn."""
    task, words = scenery.task, scenery.words
    counts = _strip_counts(instance, len(words))
    filled = (counts.sum(2) * 4 / rig.intrinsics[:, :1] ** 2).max(1)
    targets, foci = (to_body(poses, np.array([getattr(cue, name) for cue in cues])) for name in ("target", "focus"))
    shown = [
        cue.subject is None or (cue.subject >= 0 and own[cue.subject] > task.legible)
        for cue, own in zip(cues, filled, strict=True)
    ]
    seen = np.isfinite(targets[:, 0]) & shown
    known = np.maximum.accumulate(seen) & np.isfinite(targets[:, 0]) & task.remembers
    sighting = np.select(
        [[cue.absent for cue in cues], seen, known], [Sighting.ABSENT, Sighting.SEEN, Sighting.REMEMBERED]
    )
    targets = np.where((seen | known)[:, None], targets, 0)
    return {
        "task.kind": np.full(len(poses), PLANAR_TASKS.index(task_of(task.episode.case))),
        "task.step": np.array([cue.step for cue in cues]),
        "task.reasoning": np.array(
            [task.reasoning(*own) for own in zip(poses, points, seen | known, strict=True)], object
        ),
        "target.sighting": sighting,
        "target.point": targets,
        "target.pixel": rig.pixels_of(targets, mounts),
        "world.focus": rig.pixels_of(np.where(np.isfinite(foci) & np.array(shown)[:, None], foci, 0), mounts),
        "world.words": _strip_words(words, counts, filled),
    }


def _strip_counts(instance: np.ndarray, count: int) -> np.ndarray:
    """[N, V, RANGE_COLUMNS, count], over every second pixel each way."""
    width = instance.shape[-1]
    first = np.arange(0, width, 2) * RANGE_COLUMNS // width * (count + 1) + 1
    bins = RANGE_COLUMNS * (count + 1)
    counts = [np.bincount((view[::2, ::2] + first).ravel(), minlength=bins) for own in instance for view in own]
    return np.reshape(counts, (*instance.shape[:2], RANGE_COLUMNS, count + 1))[..., 1:]


def _strip_words(words: list[list[str]], counts: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """[N, V, RANGE_COLUMNS, WORDS]: the codes for the two things that fill most of each strip, people first; else 0."""
    codes, least = np.zeros((len(words), WORDS), np.int16), np.full(len(words), 0.75 * IN_SIGHT)
    for number, own in enumerate(words):
        if own and own[0].endswith(" sign"):
            own, least[number] = ["sign", *own] if own[0].removesuffix(" sign") not in UNTAUGHT else ["sign"], _READABLE
        codes[number, : len(own)] = list(map(word_code, own))
    favour = np.array([10 if own[:1] == ["person"] else bool(own) for own in words])
    counts = counts * (favour * (filled > least))[:, None, None]
    order = np.argpartition(-counts, (0, 1), axis=-1)[..., :2]
    first, second = np.moveaxis(codes[order] * (np.take_along_axis(counts, order, -1) > 0)[..., None], -2, 0)
    first[..., 2:] = np.where(first[..., 2:3] == 0, second[..., :2], first[..., 2:])
    return first


def ranges_with_people(ranges: np.ndarray, eyes: np.ndarray, directions: np.ndarray, crowds: np.ndarray) -> np.ndarray:
    """`ranges` [N, V, C] along world `directions` from `eyes` [N, V, 2], cut short by `crowds` [N, P, 4]."""
    apart = (crowds[:, None, None, :, :2] - eyes[:, :, None, None]) @ [1, 1j] * np.exp(-1j * directions)[..., None]
    struck = (apart.real > 0) & (np.abs(apart.imag) < people.RADIUS)
    reach = apart.real - np.sqrt((people.RADIUS**2 - apart.imag**2).clip(0))
    return np.minimum(ranges, np.min(reach, -1, where=struck, initial=np.inf).clip(0.01))
