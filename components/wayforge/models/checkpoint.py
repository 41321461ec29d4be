"""Saves and loads whole policies: safetensors, configs, tokenizers, cameras and normalisation. No pickles."""

from dataclasses import asdict
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.models.backbone import Backbone
from wayforge.models.manifest import read_manifest, write_manifest
from wayforge.models.slow_fast.config import TINY, SlowFastConfig
from wayforge.models.slow_fast.encoders import VlmEncoder
from wayforge.models.slow_fast.fast import FastSystem
from wayforge.models.slow_fast.policy import SlowFastPolicy
from wayforge.models.slow_fast.slow import SlowSystem


def resolve_device(device: str) -> str:
    """`auto` is the GPU if there is one. Asking for one that is absent is an error."""
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device=cuda, but torch finds no GPU. Check `nvidia-smi`, or set device=cpu.")
    return "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"


def save_policy(policy: SlowFastPolicy, folder: Path) -> None:
    """The manifest is written last, so a folder without one is never taken for a checkpoint."""
    (folder / "fast").mkdir(parents=True)
    policy.slow.backbone.save(folder / "slow")
    save_file(
        {name: tensor.contiguous() for name, tensor in policy.fast.state_dict().items()},
        folder / "fast/model.safetensors",
    )
    if isinstance(policy.fast.encoder, VlmEncoder):
        policy.fast.encoder.backbone.model.config.save_pretrained(folder / "fast")
        policy.fast.encoder.backbone.processor.save_pretrained(folder / "fast")
    config = policy.config.model_dump(mode="json")
    write_manifest(
        folder, {"model": "slow-fast", "config": config, "rig": asdict(policy.rig), "body": asdict(policy.body)}
    )


def load_policy(folder: Path, device: str = "cpu") -> SlowFastPolicy:
    manifest = read_manifest(folder)
    config, rig, body = SlowFastConfig(**manifest["config"]), Rig.from_dict(manifest["rig"]), Body(**manifest["body"])
    backbone = None
    if config.fast.backbone != TINY:
        model = AutoModelForImageTextToText.from_config(
            AutoConfig.from_pretrained(folder / "fast"), dtype=torch.float32
        )
        backbone = Backbone(model, AutoProcessor.from_pretrained(folder / "fast"))
    fast = FastSystem(config, rig, body, backbone)
    fast.load_state_dict(load_file(folder / "fast/model.safetensors"))
    slow = SlowSystem(config, rig, Backbone.load(folder / "slow"))
    return SlowFastPolicy(config, rig, body, slow, fast).ready(resolve_device(device))
