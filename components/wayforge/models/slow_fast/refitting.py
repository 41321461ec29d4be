"""A trained policy carried over to other cameras, as the start of fine-tuning."""

import copy
from pathlib import Path

import numpy as np
import torch
from torch import nn

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import wrap
from wayforge.contracts.robot import Body
from wayforge.models.columns import TOKENS
from wayforge.models.manifest import TINY
from wayforge.models.slow_fast.encoders import ImageEncoder, VlmEncoder
from wayforge.models.slow_fast.fast import FastSystem
from wayforge.models.slow_fast.policy import SlowFastPolicy
from wayforge.models.slow_fast.slow import SlowSystem
from wayforge.models.slow_fast.tiny import image_positions
from wayforge.models.slow_fast.vocabulary import Vocabulary


@torch.no_grad()
def refitted(
    old: SlowFastPolicy, checkpoint: Path, rig: Rig, body: Body, memory: tuple[float, ...] = ()
) -> SlowFastPolicy:
    """Each token starts as the old one that pointed most nearly the same way, or to the same distance on the floor."""
    remembers = memory if old.config.fast.backbone == TINY else ()
    config = old.config.model_copy(update={"fast": old.config.fast.model_copy(update={"memory": remembers})})
    backbone = None if old.slow.backbone.is_tiny else copy.deepcopy(old.slow.backbone)
    if backbone:
        backbone.add_tokens(Vocabulary(rig, old.config.slow.columns, old.config.slow.rows, config.speaks).tokens)
    elif config.speaks:
        raise InputError("a tiny model of several tasks cannot move to other cameras. Train it anew with them.")
    slow, fast = SlowSystem(config, rig, backbone), FastSystem(config, rig, body, checkpoint / "fast")
    _copy(old.fast, fast, "scale", "encoder.pace.weight")
    _copy(old.slow.backbone.model, slow.backbone.model)

    ancestors = _ancestors(old.slow.vocabulary, slow.vocabulary)
    pairs = [(old.slow.backbone, slow.backbone)]
    if isinstance(fast.encoder, VlmEncoder):
        pairs.append((old.fast.encoder.backbone, fast.encoder.backbone))  # type: ignore[arg-type]
    for before, after in pairs:
        sources, targets = (
            before.tokenizer.convert_tokens_to_ids(list(ancestors.values())),
            after.tokenizer.convert_tokens_to_ids(list(ancestors)),
        )
        for table in ("get_input_embeddings", "get_output_embeddings"):
            getattr(after.model, table)().weight[targets] = getattr(before.model, table)().weight[sources]

    if slow.backbone.is_tiny:
        strips = _nearest(old.rig.column_bearings(TOKENS).ravel(), rig.column_bearings(TOKENS).ravel())
        known, fresh = (image_positions(own.backbone.model, len(old.config.trail)) for own in (old.slow, slow))
        later = known[len(old.rig.cameras) * TOKENS :]
        carried = torch.cat([known[strips], later])[: len(fresh)]
        fresh[: len(carried)] = carried
    if isinstance(fast.encoder, ImageEncoder):
        views = old.fast.encoder.places.unflatten(0, (len(old.rig.cameras), -1))  # type: ignore[operator]
        fast.encoder.places.copy_(views[_nearest(old.rig.mounts[:, 0], rig.mounts[:, 0])].flatten(0, 1))
    return SlowFastPolicy(config, rig, body, slow, fast)


def _copy(old: nn.Module, new: nn.Module, *keep: str) -> None:
    """Tables are copied as far as they overlap, and a kernel that spans the image's height is stretched."""
    known = old.state_dict()
    for name, weight in ((name, weight) for name, weight in new.state_dict().items() if name not in keep):
        source = known[name]
        if source.ndim == 4 and source.shape != weight.shape:
            source = (
                nn.functional.interpolate(source, weight.shape[2:], mode="bilinear") * source.shape[2] / weight.shape[2]
            )
        rows = slice(min(len(source), len(weight))) if weight.ndim else ...
        weight[rows] = source[rows]


def _nearest(old: np.ndarray, new: np.ndarray) -> list[int]:
    return np.abs(wrap(new[:, None] - old)).argmin(1).tolist()


def _ancestors(old: Vocabulary, new: Vocabulary) -> dict[str, str]:
    def closeness(own: Vocabulary) -> np.ndarray:
        rows = (np.arange(own.row_count) + 0.5) / own.row_count
        ahead = own.rig.ground_points(np.column_stack([0 * rows + own.rig.front, 0 * rows + 0.5, rows]))
        return np.arctan2(1, np.hypot(*ahead.T))

    seen = _nearest(*(own.direction_bearings[: own.seen_directions] for own in (old, new)))
    return (
        {token: token for token in new.tokens}
        | {token: old.directions[source] for token, source in zip(new.directions, seen, strict=False)}
        | {
            token: old.rows[source]
            for token, source in zip(new.rows, _nearest(closeness(old), closeness(new)), strict=False)
        }
    )
