"""ABot-N1's flywheel for object-goal reasoning: seed, score against the expert, distil, relabel and score again."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from wayforge.annotation.config import AnnotationConfig
from wayforge.annotation.draft import Draft, Episode, spread
from wayforge.annotation.meaning import facts_of, values_of
from wayforge.annotation.questions import Cache, Question, Vlm
from wayforge.rollout.labels import Sighting

if TYPE_CHECKING:
    from wayforge.annotation.local import LocalVlm

_LONGEST = 160  # characters; about what the slow system has room to say
_ASK = (
    "\nThese are a robot's views. Its task: {}\nAnswer in one short line of the form "
    '"Target: WHERE. Plan: MOVE." WHERE is "not in sight", or else the target\'s direction from the robot, its '
    "distance in metres and what it is next to. MOVE is the next move, clear of obstacles: go straight, turn around, "
    "bear left or right, turn left or right, turn sharply left or right, or, within a metre of the target, stop there."
)
_Frame = tuple[Episode, int]


class _Claims(NamedTuple):
    move: str
    hidden: bool
    sides: set[str]
    metres: list[float]


def _claims(reasoning: str) -> _Claims | None:
    if not (blocks := re.fullmatch(r"(?i)Target: (.+) Plan: (.+)", reasoning)):
        return None
    where, plan = blocks[1].casefold(), blocks[2].casefold()
    before, *straight = re.split(r"\b(?:straight|forward)", plan, maxsplit=1)
    first = values_of(facts_of(before), "turns", "stops") or ["straight"] * len(straight)
    if not first or re.search(r"\b(?:not|never|avoid)\b|n't", plan):
        return None
    hidden = bool(re.search(r"\b(?:not|out of) (?:in )?(?:sight|view|visible|seen)", where))
    metres = [float(own) for own in values_of(facts_of(where), "numbers")]
    return _Claims(str(first[0]), hidden, set(re.findall(r"\b(?:left|right|behind)\b", where)), metres)


def fault(label: str, truth: str) -> str:
    """Where a label departs from the ground truth's reasoning, whose plan is the expert's; or nothing."""
    said, true = _claims(label), _claims(truth)
    if not said or not true or len(label) > _LONGEST:
        return "form"
    if said.move != true.move:
        return "action"
    if said.hidden != true.hidden:
        return "visibility"
    near = all(abs(own - real) <= max(1, 0.3 * real) for own in said.metres for real in true.metres)
    return "" if said.sides == true.sides and near else "place"


def flywheel(draft: Draft, vlm: Vlm, cache: Cache, config: AnnotationConfig, student: "LocalVlm | None") -> dict:
    """Each student is asked about the frames that have no label yet, so it is never scored on one that it learnt."""
    pool = [
        (episode, frame)
        for episode in spread(draft.training("object"), config.episodes)
        for frame, sighting in enumerate(draft.frames(episode)["target.sighting"][episode.rows])
        if sighting != Sighting.REMEMBERED  # no view shows what the truth says of these
    ]
    labels: dict[_Frame, str] = {}

    def question(frame: _Frame) -> Question:
        return Question([*draft.views(*frame), _ASK.format(frame[0].instruction)], 48)

    def examples() -> Iterator[tuple[Question, str]]:
        taught = spread([own for own in pool if own in labels], config.steps * config.batch)
        return ((question(own), labels[own]) for own in taught)

    def harvest(model: Vlm, frames: list[_Frame]) -> dict:
        truths, faults = [episode.columns["task.reasoning"][frame] for episode, frame in frames], Counter[str]()
        for (episode, frame), truth, answer in zip(
            frames, truths, cache.ask(model, map(question, frames)), strict=True
        ):
            label = " ".join(answer.replace("*", "").split()).strip('"')
            faults[wrong := fault(label, truth)] += 1
            if not wrong:
                labels[episode, frame] = episode.columns["task.reasoning"][frame] = label
                episode.labelled.setdefault("flywheel", {}).setdefault(model.name, []).append(frame)
        blind = Counter(claims.move for claims in map(_claims, truths) if claims)
        return {
            "model": model.name,
            "asked": len(frames),
            "accepted": faults.pop("", 0),
            "rejected": dict(faults.most_common()),
            "commonest_move": max(blind.values(), default=0),
        }

    rounds = [harvest(vlm, spread(pool, config.seeds))]
    while student and len(rounds) <= config.rounds and rounds[-1]["accepted"] and len(labels) < len(pool):
        cache.progress(f"  distilling {len(labels)} labels into {student.name}")
        rounds.append(harvest(student.distilled(examples, cache), [own for own in pool if own not in labels]))
    return {"asked": len(pool), "accepted": len(labels), "rounds": rounds}
