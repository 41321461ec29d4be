"""The fast system's encoders (ABot-N1 eq. 6). Each turns a `FastInput` into tensors, and those into hidden states."""

import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from transformers import AutoConfig, AutoModel, AutoModelForImageTextToText, AutoProcessor

from wayforge.contracts.cameras import RANGE_COLUMNS, Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import to_world
from wayforge.models.backbone import Backbone, Encoded, Prompt
from wayforge.models.columns import ColumnNet, pooled
from wayforge.models.manifest import TINY
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.slow_fast.inputs import FastInput
from wayforge.models.slow_fast.vocabulary import TASK, Vocabulary, plain

_CUES, _BAG = 12, 256
_GRID = 4, 6  # tokens that a vision transformer keeps of each view


class Hidden(NamedTuple):
    states: torch.Tensor
    """[B, N, width]."""
    padding: torch.Tensor | None = None
    log_ranges: torch.Tensor | None = None
    """[B, V x RANGE_COLUMNS]: predicted free distance, for an encoder that has it."""
    strips: torch.Tensor | None = None
    """[B, V x RANGE_COLUMNS, features], likewise."""


def _cue_reader(width: int, speaks: bool = False) -> nn.Sequential:
    return nn.Sequential(nn.Linear(_CUES + _BAG * speaks, width), nn.Hardswish(), nn.Linear(width, width))


def _cues(given: FastInput) -> torch.Tensor:
    """[B, 2, 6], for the carried pixel and the goal: direction, log distance, near offset, and whether it is seen."""
    points = np.concatenate([given.point, given.goal], 1).reshape(-1, 2, 2)
    points[np.isnan(points)] = 0
    distance, seen = np.hypot(points[..., :1], points[..., 1:]), (given.pixel[:, :1, None] >= 0) | [[False], [True]]
    cues = [points / np.maximum(distance, 1e-3), np.log(distance + 0.3), points / np.maximum(distance, 1), seen]
    return torch.from_numpy(np.concatenate(cues, -1, dtype=np.float32))


def _bags(given: FastInput) -> torch.Tensor:
    """[B, _BAG]: the words of each text, hashed. The task's, which is first, counts most."""
    bags = np.zeros((len(given.goal), _BAG), np.float32)
    for bag, text in zip(bags, given.texts or ["point"] * len(bags), strict=True):
        task, *words = (zlib.crc32(word.encode()) % _BAG for word in re.findall(r"\d\.\d|\w+", text.lower()))
        bag[words], bag[task] = 0.5, 2
    return torch.from_numpy(bags)


def _read(cues: torch.Tensor, bags: torch.Tensor | None) -> torch.Tensor:
    return cues.flatten(1) if bags is None else torch.cat([cues.flatten(1), bags], 1)


class _Present(nn.Module):
    """An encoder of the current views alone."""

    reads_reference, speaks = False, False

    def prepare(self, given: FastInput) -> Encoded:
        return {"images": torch.from_numpy(given.images), "cues": _cues(given)} | (
            {"bags": _bags(given)} if self.speaks else {}
        )


class LightEncoder(_Present):
    """One token a strip of the panorama: what is there, how far it is, and how it lies to the pixel and the goal."""

    def __init__(self, rig: Rig, config: SlowFastConfig) -> None:
        super().__init__()
        width, remembered, self.speaks = config.fast.width, len(config.fast.memory), config.speaks
        self._views = [*range(len(rig.cameras)), *[rig.front] * remembered]
        self._offsets, self._present = rig.offsets[self._views], len(rig.cameras)
        self.columns, self.strips = ColumnNet(rig.height, config.wide), len(self._views) * RANGE_COLUMNS
        self.range_head = nn.Linear(self.columns.features, 1)
        self.appearance = nn.Linear(self.columns.features, width)
        self.geometry = nn.Sequential(nn.Linear(15, width), nn.Hardswish(), nn.Linear(width, width))
        self.cue = _cue_reader(width, self.speaks)
        self.neighbours = nn.Sequential(nn.Linear(2 * width, 2 * width), nn.Hardswish(), nn.Linear(2 * width, width))
        if remembered:
            self.pace = nn.Linear(3 * remembered, width, bias=False)
            nn.init.zeros_(self.pace.weight)
        self.bearings: torch.Tensor
        self.register_buffer(
            "bearings",
            torch.from_numpy(rig.column_bearings(RANGE_COLUMNS)[self._views].ravel()).float(),
            persistent=False,
        )

    def prepare(self, given: FastInput) -> Encoded:
        """`eyes` [B, views, 3] are where each view was taken from, unless all are from the robot's centre."""
        poses = np.zeros((len(given.images), len(self._views), 3))
        if given.recent is not None:
            given = given._replace(images=np.concatenate([given.images, given.recent], 1))
            poses[:, self._present :] = given.passed
        elif not self._offsets.any():
            return super().prepare(given)
        poses[..., :2] = to_world(poses, self._offsets)
        return super().prepare(given) | {"eyes": torch.from_numpy(poses).float()}

    def forward(
        self,
        images: torch.Tensor,
        cues: torch.Tensor,
        eyes: torch.Tensor | None = None,
        bags: torch.Tensor | None = None,
    ) -> Hidden:
        strips = self.columns(images.flatten(0, 1).permute(0, 3, 1, 2)).reshape(-1, self.strips, self.columns.features)
        log_ranges = self.range_head(strips)[..., 0].float()
        log_range = log_ranges.detach()
        cos, sin = self.bearings.cos().expand_as(log_range), self.bearings.sin().expand_as(log_range)
        if eyes is not None:
            x, y, yaw = eyes[:, :, None].expand(-1, -1, RANGE_COLUMNS, -1).flatten(1, 2).unbind(-1)
            x, y = x + log_range.exp() * (self.bearings + yaw).cos(), y + log_range.exp() * (self.bearings + yaw).sin()
            away = (x * x + y * y + 1e-4).sqrt()
            cos, sin, log_range = x / away, y / away, away.log()
        near = log_range.exp().clamp(max=2.5)
        geometry = [cos, sin, log_range, 0.5 / near.clamp(min=0.2), near * cos, near * sin, (3 * near * sin).tanh()]
        for forward, left, log_distance in ([cues[:, point, at, None] for at in range(3)] for point in range(2)):
            along, aside = cos * forward + sin * left, sin * forward - cos * left
            geometry += [along, aside, (2 * near * aside).tanh(), (log_range - log_distance).tanh()]
        cue = self.cue(_read(cues, bags))[:, None]
        if eyes is not None and len(self._views) > self._present:  # how it has been moving
            cue = cue + self.pace(eyes[:, self._present :].flatten(1))[:, None]
        tokens = self.geometry(torch.stack(geometry, -1)) + 0.3 * self.appearance(strips) + cue
        pairs = self.neighbours(nn.functional.hardswish(tokens).reshape(-1, self.strips // 2, 2 * tokens.shape[-1]))
        present = self._present * RANGE_COLUMNS
        return Hidden(torch.cat([cue, pairs], 1), None, log_ranges[:, :present], strips[:, :present])


class VlmEncoder(nn.Module):
    """The paper's encoder: a VLM reads the memory, the reference views with their pixel, and the current views."""

    reads_reference = True

    def __init__(self, backbone: Backbone, vocabulary: Vocabulary, width: int) -> None:
        super().__init__()
        self.backbone, self.vocabulary = backbone, vocabulary
        self.vlm = backbone.model.model  # without the language head
        self.project = nn.Linear(backbone.width, width)
        self.cue = _cue_reader(width)

    def prepare(self, given: FastInput) -> Encoded:
        assert given.reference is not None and given.history is not None
        goals, pixels = self.vocabulary.spell_points(given.goal), self.vocabulary.spell_pixels(given.pixel)
        prompts: list[Prompt] = [
            [
                TASK + goals[n] + (plain(given.texts[n]) if given.texts and given.texts[n] != "point" else ""),
                *given.history[n],
                "Reference:",
                *given.reference[n],
                pixels[n] + "Now:",
                *given.images[n],
            ]
            for n in range(len(goals))
        ]
        return self.backbone.encode(prompts) | {"cues": _cues(given)}

    def forward(self, cues: torch.Tensor, **encoded: torch.Tensor) -> Hidden:
        states = self.project(self.vlm(**encoded, use_cache=False).last_hidden_state)
        # Bin tokens are too coarse to stop within centimetres, so the goal also comes as numbers.
        padding = nn.functional.pad(encoded["attention_mask"] == 0, (1, 0))
        return Hidden(torch.cat([self.cue(cues.flatten(1))[:, None], states], 1), padding)

    def describe(self, folder: Path) -> None:
        self.backbone.model.config.save_pretrained(folder)
        self.backbone.processor.save_pretrained(folder)


class ImageEncoder(_Present):
    """The edge model's encoder (ABot-N1 6.2): a vision transformer reads the current views."""

    def __init__(self, tower: Any, rig: Rig, width: int, speaks: bool) -> None:
        super().__init__()
        self.tower, self.project, self.speaks = tower, nn.Linear(tower.config.hidden_size, width), speaks
        self.cue = _cue_reader(width, speaks)
        patches = [round(side / tower.config.patch_size) for side in (rig.height, rig.width)]
        self.size, self.patches = [count * tower.config.patch_size for count in patches], patches[0] * patches[1]
        self._grid = patches
        self.places = nn.Parameter(0.3 * torch.randn(len(rig.cameras) * _GRID[0] * _GRID[1], width))
        self.colours: torch.Tensor
        self.register_buffer(
            "colours", 255 * torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
        )  # ImageNet's

    def forward(self, images: torch.Tensor, cues: torch.Tensor, bags: torch.Tensor | None = None) -> Hidden:
        pixels = ((images.flatten(0, 1).float() - self.colours[0]) / self.colours[1]).permute(0, 3, 1, 2)
        patches = self.tower(nn.functional.interpolate(pixels, self.size, mode="bilinear")).last_hidden_state
        maps = pooled(
            patches[:, -self.patches :].transpose(1, 2).reshape(-1, self.project.in_features, *self._grid), _GRID
        )
        tokens = self.project(maps.flatten(2).transpose(1, 2)).reshape(-1, *self.places.shape) + self.places
        return Hidden(torch.cat([self.cue(_read(cues, bags))[:, None], tokens], 1))

    def describe(self, folder: Path) -> None:
        self.tower.config.save_pretrained(folder)


def open_encoder(config: SlowFastConfig, rig: Rig, stored: Path | None) -> LightEncoder | VlmEncoder | ImageEncoder:
    """With the backbone's pretrained weights; or else with random ones, in the shape that `describe` has `stored`."""
    name, width = config.fast.backbone, config.fast.width
    if name == TINY:
        return LightEncoder(rig, config)
    try:
        shape = AutoConfig.from_pretrained(stored or name)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load model.fast.backbone {name}: {error}") from error
    if hasattr(shape, "patch_size") and not hasattr(shape, "vision_config"):
        options, blank = {"dtype": torch.float32}, stored or torch.get_default_device().type == "meta"
        tower = AutoModel.from_config(shape, **options) if blank else AutoModel.from_pretrained(name, **options)
        return ImageEncoder(tower, rig, width, config.speaks)
    if stored:
        model = AutoModelForImageTextToText.from_config(shape, dtype=torch.float32)
        backbone = Backbone(model, AutoProcessor.from_pretrained(stored))
    else:
        backbone = Backbone.load(name, **config.fast.processor)
    vocabulary = Vocabulary(rig, config.slow.columns, config.slow.rows)
    backbone.add_tokens(vocabulary.tokens)
    return VlmEncoder(backbone, vocabulary, width)
