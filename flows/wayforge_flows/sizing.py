"""What a config needs, from its models' shapes alone. These are rules of thumb, good to a factor of about two."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from wayforge.contracts.cameras import Rig
from wayforge.models.backbone import Backbone
from wayforge.models.slow_fast.encoders import ImageEncoder, VlmEncoder
from wayforge.models.slow_fast.policy import SlowFastPolicy
from wayforge.models.whole_body.policy import WholeBodyPolicy
from wayforge_flows.config import RunConfig

_A100 = 0.3 * 312e12  # operations a second that training gets from one
_STORED = 40  # bytes of activations for each token, layer and unit of width
_FRAMES = {"point": 42, "multitask": 190, "traverse": 50}  # an episode, or a visit to a scene
_SIMULATED = {"point": 0.1, "multitask": 0.8, "traverse": 0.7}  # core-seconds an episode, less its large pictures
_JPEG, _DRAWN = 0.45, 5e7  # bytes a pixel; pixels a core-second
_WORDS = 64  # tokens of text in a prompt


class Part(NamedTuple):
    """A network, and the tokens that it takes for one sample with gradients, and without."""

    module: nn.Module
    width: int
    layers: int
    tokens: int
    read: int = 0

    @property
    def multiplied(self) -> int:
        layers = (layer for name, layer in self.module.named_modules() if "lm_head" not in name)
        return sum(layer.weight.numel() for layer in layers if isinstance(layer, nn.Linear))


def weightless(config: RunConfig) -> Any:
    """The config's policy on the meta device."""
    with torch.device("meta"):
        if config.planar:
            return SlowFastPolicy(config.model, config.rig, config.body)
        return WholeBodyPolicy.untrained(config.whole_body, config.humanoid.rig, config.body, [])


def _vlm(backbone: Backbone, picture: np.ndarray, images: int, read: int = 0, kept: int | None = None) -> list[Part]:
    """Its vision tower and its language model. `kept` is the visual tokens that are left after pooling."""
    model, encoded = backbone.model, backbone.encode([[picture]])
    vision, text = model.config.vision_config, model.config.get_text_config()
    tokens = int((encoded["input_ids"] == model.config.image_token_id).sum())
    patches = encoded["pixel_values"].numel() // (
        3 * getattr(vision, "patch_size", 4) ** 2 * getattr(vision, "temporal_patch_size", 1)
    )
    depth = getattr(vision, "depth", None) or getattr(vision, "num_hidden_layers", 1)
    tower = next(own for name, own in model.model.named_children() if name.startswith("vis"))
    return [
        Part(tower, vision.hidden_size, depth, images * patches, read * patches),
        Part(model.get_decoder(), text.hidden_size, text.num_hidden_layers, _WORDS + (kept or images * tokens)),
    ]


def _systems(config: RunConfig, rig: Rig) -> dict[str, tuple[nn.Module, list[Part]]]:
    policy, views = weightless(config), len(rig.cameras)
    if not config.planar:
        picture, history = np.zeros((views * rig.height, rig.width, 3), np.uint8), config.whole_body.history
        parts = _vlm(policy.model.backbone, picture, 1, len(history.slots) - 1, history.budget)
        expert = config.whole_body.expert
        return {
            "sft.whole_body": (policy.model, [*parts, Part(policy.model.expert, expert.width, expert.layers, _WORDS)])
        }
    picture, encoder, earlier = (
        np.zeros((rig.height, rig.width, 3), np.uint8),
        policy.fast.encoder,
        len(config.model.history),
    )
    slow, fast = (policy.slow.backbone.model, _vlm(policy.slow.backbone, picture, views + earlier)), []
    if isinstance(encoder, VlmEncoder):
        fast = _vlm(encoder.backbone, picture, 2 * views + earlier)
    elif isinstance(encoder, ImageEncoder):
        fast = [
            Part(
                encoder.tower,
                encoder.tower.config.hidden_size,
                encoder.tower.config.num_hidden_layers,
                views * encoder.patches,
            )
        ]
    if dit := config.model.fast.dit:
        fast.append(Part(policy.fast.dit, dit.width, dit.layers, _WORDS))
    return {"sft.fast": (policy.fast, fast), "sft.slow": slow, "grpo": slow}


def estimate(config: RunConfig) -> dict:
    rig, ranks, training = config.rig if config.planar else config.humanoid.rig, config.ranks, {}
    for key, (module, parts) in _systems(config, rig).items() if config.trains else ():
        schedule, weights = config.shared(key), sum(weight.numel() for weight in module.parameters())
        tuned = sum(
            sum(layer.weight.shape) * schedule.lora_rank for layer in module.modules() if isinstance(layer, nn.Linear)
        )
        tuned, copies = tuned or weights, 1 + (key == "grpo" and not schedule.lora_rank)  # GRPO keeps its anchor
        passes = 2 * (2 if schedule.lora_rank else 3) + 4 * (key == "grpo")
        operations = sum(part.multiplied * (passes * part.tokens + 2 * part.read) for part in parts)
        stored = (
            schedule.batch // schedule.lanes * _STORED * sum(part.tokens * part.width * part.layers for part in parts)
        )
        # Float32 weights with the bfloat16 copy that autocast makes, then gradients and Adam's two moments.
        held = 4 * weights * copies / (ranks if config.zero == 3 else 1) + 2 * weights + 12 * tuned / ranks
        training[key] = {
            "parameters": weights,
            "gpu_gb": (held + stored) / 1e9,
            "host_gb": 4 * weights * copies * max(config.gpus, 1) / 1e9,
            "checkpoints_gb": 3 * (4 * weights + 8 * tuned) / 1e9,
            "a100_hours": operations * schedule.steps * schedule.batch / _A100 / 3600,
        }
    scenes, generate = config.scenes.train, config.generate
    episodes = scenes.generated * generate.episodes_a_scene + len(scenes.imported) * generate.episodes_an_imported_scene
    pixels = episodes * _FRAMES[config.task] * len(rig.cameras) * rig.width * rig.height
    dataset = pixels * _JPEG / 1e9
    return {
        "ranks": ranks,
        "dataset_gb": dataset,
        "generate_core_hours": (episodes * _SIMULATED[config.task] + pixels / _DRAWN) / 3600,
        "disk_gb": dataset + max(dataset, sum(own["checkpoints_gb"] for own in training.values())),
        "training": training,
    }


def in_words(needs: dict) -> str:
    lines = [
        f"generate: {needs['generate_core_hours']:.2f} core-hours, for {needs['dataset_gb']:.1f} GB of data",
        f"disk:     {needs['disk_gb']:.0f} GB at the peak",
        f"\n{'on ' + str(needs['ranks']) + ' GPUs':<16}parameters  GB a GPU  GB a host  A100-hours  hours",
    ]
    for key, own in needs["training"].items():
        lines.append(
            f"{key:<16}{own['parameters'] / 1e6:9,.1f}M{own['gpu_gb']:10.1f}{own['host_gb']:11.1f}"
            f"{own['a100_hours']:12.1f}{own['a100_hours'] / needs['ranks']:7.1f}"
            + "  More than an A100 holds. Add GPUs, lower micro_batch, or set zero=3."
            * (own["gpu_gb"] > 80)
        )
    return "\n".join([*lines, "\nThese are estimates. A tiny model's time goes on loading data, which they leave out."])
