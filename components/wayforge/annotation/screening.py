"""Drops the scenes that a VLM finds unfit."""

import re
from collections import defaultdict

from wayforge.annotation.config import AnnotationConfig
from wayforge.annotation.draft import Draft, Episode, spread
from wayforge.annotation.questions import Cache, Question, Vlm
from wayforge.contracts.errors import InputError

_PLACES = 3
_ASK = (
    "\nThese are a robot's views from several places in one scene. The scene must be dropped if {}. "
    'Answer "Keep", or "Drop:" and the reason in one sentence.'
)


def filter_scenes(draft: Draft, vlm: Vlm, cache: Cache, config: AnnotationConfig) -> dict:
    """A scene is kept unless the verdict is plainly to drop it."""
    scenes = defaultdict[int, list[Episode]](list)
    for episode in draft.training():
        scenes[episode.scene].append(episode)

    def question(scene: int) -> Question:
        places = spread([(own, frame) for own in scenes[scene] for frame in range(len(own.rows))], _PLACES)
        return Question([*(part for place in places for part in draft.views(*place)), _ASK.format(config.criteria)], 48)

    chosen, dropped, unclear = spread(list(scenes), config.episodes), [], 0
    for scene, answer in zip(chosen, cache.ask(vlm, map(question, chosen)), strict=True):
        verdict = re.match(r"(?is)\W*(?:keep\b|drop\b\W*(\w.*))", answer)
        unclear += not verdict
        if verdict and verdict[1]:
            draft.dropped.add(scene)
            reason = " ".join(verdict[1].split())
            dropped.append({"scene": draft.description.scenes[scene], "episodes": len(scenes[scene]), "reason": reason})
    if scenes and len(dropped) == len(scenes):
        raise InputError(f"{vlm.name} dropped every training scene, the first because: {dropped[0]['reason']:.200}")
    return {"asked": len(chosen), "unclear": unclear, "dropped": dropped}
