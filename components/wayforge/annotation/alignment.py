"""ABot-N1's two stages: split a route's instruction into sub-instructions, then find the frame where each begins."""

import json
import re
from collections import Counter

import numpy as np

from wayforge.annotation.config import AnnotationConfig
from wayforge.annotation.draft import Draft, Episode, spread
from wayforge.annotation.meaning import facts_of
from wayforge.annotation.questions import Cache, Question, Vlm
from wayforge.contracts.frames import between
from wayforge.contracts.language import steps_of

_PICTURES = 16
_SPLIT = (
    "Split this route into the sub-instructions that a robot carries out one after another. Keep its words and their "
    "order. Answer with one sub-instruction on each line, and nothing else.\nRoute: {}"
)
_ALIGN = (
    "\nThese are a robot's front views while it followed these sub-instructions:\n{}\nAt which frame does each begin? "
    "Answer with a JSON list of {} rising frame numbers, the first of them 0. Give null for any that it never began."
)


def align(draft: Draft, vlm: Vlm, cache: Cache, config: AnnotationConfig) -> dict:
    """`agreement` is over the frames of every valid alignment, whether or not it was close enough to be accepted."""
    episodes = spread(draft.training("instruction"), config.episodes)
    asks = (Question([_SPLIT.format(own.instruction)], 24 + len(own.instruction) // 2) for own in episodes)
    answers = zip(episodes, cache.ask(vlm, asks), strict=True)
    splits = {own: parts for own, answer in answers if (parts := _parts(own.instruction, answer))}
    faults, agreed, frames = Counter(split=len(episodes) - len(splits)), 0, 0
    answered = cache.ask(vlm, (_question(draft, *pair) for pair in splits.items()))
    for (episode, parts), answer in zip(splits.items(), answered, strict=True):
        if not (starts := _starts(answer, len(parts), len(episode.rows))):
            faults["ranges"] += 1
            continue
        steps = np.searchsorted(starts, np.arange(len(episode.rows)), side="right") - 1
        agrees = _true_steps(episode.instruction, parts)[steps] == episode.columns["task.step"]
        agreed, frames = agreed + int(agrees.sum()), frames + len(agrees)
        if agrees.mean() < config.least_agreement:
            faults["agreement"] += 1
            continue
        episode.labelled["align"] = {"starts": starts, "agreement": float(agrees.mean())}
        episode.instruction, episode.columns["task.step"] = _joined(parts), steps
    return {
        "asked": len(episodes),
        "accepted": len(episodes) - faults.total(),
        "rejected": dict((+faults).most_common()),
        "agreement": agreed / frames if frames else None,
    }


def _joined(parts: tuple[str, ...]) -> str:
    return " ".join(f"{part[0].upper()}{part[1:]}." for part in parts)


def _parts(instruction: str, answer: str) -> tuple[str, ...]:
    """Empty unless they say all that the instruction does, in its order, and read back as so many steps."""
    parts = steps_of(re.sub(r"(?m)^\s*(?:\d+[.)]|[-*])\s+", "", answer.removeprefix("Route:")))
    whole = answer and len(answer) < 40 + 2 * len(instruction) and facts_of(". ".join(parts)) == facts_of(instruction)
    return parts if whole and all(parts) and len(steps_of(_joined(parts))) == len(parts) else ()


def _true_steps(instruction: str, parts: tuple[str, ...]) -> np.ndarray:
    """For each part, the instruction's step that holds its first fact, or else the next fact to come."""
    ends = np.cumsum([len(facts_of(step)) for step in steps_of(instruction)])
    firsts = np.cumsum([0, *(len(facts_of(part)) for part in parts[:-1])])
    return np.searchsorted(ends[:-1], firsts, side="right")


def _question(draft: Draft, episode: Episode, parts: tuple[str, ...]) -> Question:
    """Steps are told in metres, which pictures do not show, so each comes with its odometry."""
    frames, shown = draft.frames(episode), spread(range(len(episode.rows)), _PICTURES)
    poses, prompt = frames["observation.state"][episode.rows], list[str | np.ndarray]()
    walked = np.cumsum(np.linalg.norm(np.diff(poses[:, :2], axis=0, prepend=poses[:1, :2]), axis=1))
    for before, frame in zip([0, *shown], shown, strict=False):
        turn = round(np.degrees(between(poses[before], poses[frame])[2]))
        turned = f"{abs(turn)} degrees {'left' if turn > 0 else 'right'}"
        prompt.append(f"\nFrame {frame}, {walked[frame]:.1f} m along, having just turned {turned}:")
        prompt.append(frames.images(episode.rows[frame], [frames.rig.front])[0])
    listed = "\n".join(f"{number}. {part}" for number, part in enumerate(parts, 1))
    return Question([*prompt, _ALIGN.format(listed, len(parts))], 16 + 6 * len(parts))


def _starts(answer: str, parts: int, frames: int) -> list[int]:
    """The first frames of the parts that were begun. Empty unless they rise from 0 within the episode."""
    try:
        listed = json.loads(re.findall(r"\[[^][]*]", answer)[-1])
    except (IndexError, ValueError):
        return []
    starts = [own for own in listed if type(own) is int]
    whole = listed == starts + [None] * (parts - len(starts)) and len(listed) == parts
    return starts if whole and starts[:1] == [0] and starts == sorted(set(starts)) and starts[-1] < frames else []
