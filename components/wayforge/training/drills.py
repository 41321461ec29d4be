"""Asks for another object or person than a frame was recorded for.

In a demonstration the target is soon straight ahead, so that only its first frame needs the words. A drill needs them.
"""

import re
from functools import lru_cache

import numpy as np
import torch

from wayforge.contracts.cameras import RANGE_COLUMNS
from wayforge.data.task_samples import TaskSamples
from wayforge.models.slow_fast.answers import Answers
from wayforge.models.slow_fast.inputs import SlowInput
from wayforge.rollout.labels import word_code
from wayforge.tasks.objects import two_blocks

_DIRECTION = -5  # the target's, in an answer
_ROOM = 1.5  # m; a request is seldom for what the robot already stands beside
_SHARES = {"point": 0.35, "instruction": 0.25, "object": 0.25, "follow": 0.5}  # of each task's rows
_WIDEST = 3  # strips either side of a thing's nearest


def _mentioned(text: str, lexicon: frozenset[int]) -> frozenset[int]:
    """The codes of its pairs of words, and of the words that are in no such pair."""
    words, codes = re.findall(r"\w+", text.lower()), set()
    while words:
        size = 2 if word_code(" ".join(words[:2])) in lexicon else 1
        codes.add(word_code(" ".join(words[:size])))
        words = words[size:]
    return lexicon & codes


@lru_cache(8)
def _mentions(texts: tuple[str, ...], lexicon: frozenset[int]) -> np.ndarray:
    """[texts, K]: each one's codes, repeated to fill its row. They are -1, which no strip shows, if it has none."""
    codes = [sorted(_mentioned(text, lexicon)) or [-1] for text in texts]
    width = max(map(len, codes), default=1)
    return np.array([np.resize(own, width) for own in codes], int).reshape(-1, width)


def directions_alone(labels: torch.Tensor, comma: int) -> torch.Tensor:
    """A drill knows only which way its target is. A strip's range may be that of something in front of it."""
    known = (labels == comma).cumsum(1) == 0
    known[:, _DIRECTION], known[:, _DIRECTION + 1 :] = True, False
    return labels.masked_fill(~known, -100)


def drill(
    samples: TaskSamples, lexicon: frozenset[int], given: SlowInput, answers: Answers, focus: np.ndarray
) -> tuple[SlowInput, np.ndarray]:
    """Rewrites some rows, with `answers` and `focus` in place, and says which. The words are other episodes'."""
    frames, rng, rig = samples.frames, samples.rng, samples.rig
    mentions = {task: _mentions(frames.requests[task], lexicon) for task in ("object", "follow")}
    tasks, texts, drilled = list(given.tasks), list(given.texts), np.zeros(len(focus), bool)
    for row, (shown, ranges) in enumerate(
        zip(samples.strips("world.words"), samples.strips("world.ranges"), strict=True)
    ):
        if rng.random() >= _SHARES.get(tasks[row], 0):
            continue
        task = "follow" if tasks[row] == "follow" else "object"
        order = rng.permutation(len(mentions[task]))
        for asked in order[np.isin(mentions[task][order], shown).all(1)]:
            text = frames.requests[task][asked]
            if (fits := (shown[..., None] == mentions[task][asked]).any(2).all(2)).any():
                view, nearest = divmod(int(np.where(fits, ranges, np.inf).argmin()), RANGE_COLUMNS)
                if task == "object" and ranges[view, nearest] < _ROOM:
                    continue
                strips = np.flatnonzero(fits[view] & (np.abs(np.arange(RANGE_COLUMNS) - nearest) <= _WIDEST))
                focus[row] = answers.target[row] = view, (strips.mean() + 0.5) / RANGE_COLUMNS, 0.9
                way = rig.ground_points(focus[row : row + 1])[0]
                answers.reasoning[row] = two_blocks(way / np.hypot(*way) * ranges[view, nearest], way)
                answers.absent[row], tasks[row], texts[row], drilled[row] = False, task, text, True
                break
    goal, prior = (np.where(drilled[:, None], np.nan, own) for own in (given.goal, given.prior))
    return given._replace(goal=goal, prior=prior, tasks=tasks, texts=texts), drilled
