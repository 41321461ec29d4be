"""Has a VLM say each instruction in other words."""

from collections import Counter

from wayforge.annotation.config import AnnotationConfig
from wayforge.annotation.draft import Draft, spread
from wayforge.annotation.meaning import difference
from wayforge.annotation.questions import Cache, Question, Vlm
from wayforge.contracts.language import PLANAR_TASKS

_MANNERS = "plainly", "politely", "briefly", "casually"
_ASK = (
    "Reword this instruction for a robot, {}. Keep every turn and how sharp it is, every side, number, colour and "
    'name, and add none. Give one sentence for each of its sentences, without the word "then". '
    "Answer with the new instruction alone.\nInstruction: {}"
)


def rewrite(draft: Draft, vlm: Vlm, cache: Cache, config: AnnotationConfig) -> dict:
    """The steps stay as they were, so `task.step` stays true."""
    episodes = spread(draft.training(*PLANAR_TASKS[1:]), config.episodes)
    questions = (
        Question([_ASK.format(_MANNERS[own.number % len(_MANNERS)], own.instruction)], 24 + len(own.instruction) // 2)
        for own in episodes
    )
    faults = Counter[str]()
    for episode, answer in zip(episodes, cache.ask(vlm, questions), strict=True):
        said = " ".join(answer.removeprefix("Instruction:").split()).strip('"')
        faults[fault := _fault(episode.instruction, said)] += 1
        if not fault:
            episode.labelled["rewrite"], episode.instruction = {"original": episode.instruction}, said
    return {"asked": len(episodes), "accepted": faults.pop("", 0), "rejected": dict(faults.most_common())}


def _fault(original: str, said: str) -> str:
    if said.casefold().rstrip(".") == original.casefold().rstrip("."):
        return "unchanged"
    return difference(original, said) or "length" * (len(said) > 40 + 2 * len(original))
