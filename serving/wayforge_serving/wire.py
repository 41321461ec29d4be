"""Observations, memory and results as the tensors that Triton carries. Numpy alone.

The server keeps no state: each request brings its robots' memory, newest first and padded with NaN.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from wayforge.contracts.policy import ActionChunk, Decision, EpisodeState, Observation
from wayforge.models.whole_body.memory import Situation

Tensors = dict[str, np.ndarray]


def pack(observations: Sequence[Observation], states: Sequence[EpisodeState], decisions: int, views: int) -> Tensors:
    """`decisions` and `views` say how far back the model reads decisions, and their images."""
    images = np.stack([seen.images for seen in observations])
    past = np.full((len(states), max(min(max(len(state.decisions) for state in states), decisions), 1), 7), np.nan)
    past_images = np.zeros((len(states), views, *images.shape[1:]), np.uint8)
    for robot, state in enumerate(states):
        for ago, decision in enumerate(state.decisions[: -decisions - 1 : -1]):
            past[robot, ago] = decision.reference.time, *decision.reference.odometry, *decision.pixel
            if ago < views:
                past_images[robot, ago] = decision.reference.images
    tensors = {
        "TIME": np.array([seen.time for seen in observations], float),
        "IMAGES": images,
        "ODOMETRY": np.array([seen.odometry for seen in observations], float),
        "GOAL": np.array([seen.goal for seen in observations], float),
        "PAST": past,
    }
    return tensors | ({"PAST_IMAGES": past_images} if views else {})


def unpack(tensors: Mapping[str, np.ndarray]) -> tuple[list[Observation], list[EpisodeState]]:
    _same_robots(tensors)
    observations, states = [], []
    for robot, (time, images, odometry, goal) in enumerate(
        zip(*(tensors[n] for n in ("TIME", "IMAGES", "ODOMETRY", "GOAL")), strict=True)
    ):
        observations.append(Observation(float(time), images, odometry, goal))
        views = tensors["PAST_IMAGES"][robot] if "PAST_IMAGES" in tensors else ()
        decisions = [
            Decision(Observation(row[0], views[ago] if ago < len(views) else images[:0], row[1:4], goal), row[4:])
            for ago, row in enumerate(tensors["PAST"][robot] if "PAST" in tensors else ())
            if not np.isnan(row[0])
        ]
        states.append(EpisodeState(0, decisions[::-1]))
    return observations, states


def pack_decisions(decisions: Sequence[Decision]) -> Tensors:
    return {"PIXEL": np.array([decision.pixel for decision in decisions])}


def pack_chunks(chunks: Sequence[ActionChunk]) -> Tensors:
    arrive = np.array([chunk.arrive for chunk in chunks], np.uint8)
    return {"WAYPOINTS": np.array([chunk.waypoints for chunk in chunks]), "ARRIVE": arrive}


def pack_situation(situation: Situation) -> Tensors:
    """Its fields in capitals. Instructions are UTF-8, padded with zeros."""
    texts = np.array([text.encode() + b"\0" for text in situation.instructions])
    given = situation._asdict() | {"halting": situation.halting.astype(np.uint8)}
    given["instructions"] = texts.view(np.uint8).reshape(len(texts), -1)
    return {name.upper(): tensor for name, tensor in given.items()}


def unpack_situation(tensors: Mapping[str, np.ndarray]) -> Situation:
    _same_robots(tensors)
    given = {name: tensors[name.upper()] for name in Situation._fields}
    texts = [row.tobytes().rstrip(b"\0").decode() for row in given.pop("instructions")]
    return Situation(texts, **given)._replace(halting=given["halting"] > 0)


def pack_motions(chunks: np.ndarray, arrived: np.ndarray) -> Tensors:
    return {"FRAMES": chunks, "ARRIVED": arrived.astype(np.uint8)}


def _same_robots(tensors: Mapping[str, np.ndarray]) -> None:
    if len({len(tensor) for tensor in tensors.values()}) > 1:
        raise ValueError("every input must have one row for each robot")
