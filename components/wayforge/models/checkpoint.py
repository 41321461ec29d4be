"""Saves and loads whole policies: safetensors, configs, tokenizers, cameras and normalisation. No pickles."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.models.backbone import Backbone
from wayforge.models.manifest import read_manifest, write_manifest
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.slow_fast.encoders import LightEncoder
from wayforge.models.slow_fast.fast import FastSystem
from wayforge.models.slow_fast.policy import SlowFastPolicy
from wayforge.models.slow_fast.slow import SlowSystem
from wayforge.models.whole_body.config import WholeBodyConfig
from wayforge.models.whole_body.policy import WholeBodyPolicy


def resolve_device(device: str) -> str:
    """`auto` is the GPU if there is one. Asking for one that is absent is an error."""
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device=cuda, but torch finds no GPU. Check `nvidia-smi`, or set device=cpu.")
    return "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"


def save_policy(policy: SlowFastPolicy | WholeBodyPolicy, folder: Path) -> None:
    """The manifest is written last, so a folder without one is never taken for a checkpoint."""
    description: dict[str, Any] = {
        "config": policy.config.model_dump(mode="json"),
        "rig": asdict(policy.rig),
        "body": asdict(policy.body),
    }
    if isinstance(policy, WholeBodyPolicy):
        policy.model.backbone.save(folder / "vlm")
        own = {name: tensor for name, tensor in policy.model.state_dict().items() if not name.startswith("vlm.")}
        save_file(own, folder / "expert.safetensors")
        description["trackers"] = policy.trackers
    else:
        _save_slow_fast(policy, folder)
    write_manifest(
        folder, {"model": "whole-body" if isinstance(policy, WholeBodyPolicy) else "slow-fast"} | description
    )


def _save_slow_fast(policy: SlowFastPolicy, folder: Path) -> None:
    (folder / "fast").mkdir(parents=True)
    policy.slow.backbone.save(folder / "slow")
    save_file(
        {name: tensor.contiguous() for name, tensor in policy.fast.state_dict().items()},
        folder / "fast/model.safetensors",
    )
    if not isinstance(policy.fast.encoder, LightEncoder):
        policy.fast.encoder.describe(folder / "fast")


def load_policy(folder: Path, device: str = "cpu") -> Any:
    """A `SlowFastPolicy` or a `WholeBodyPolicy`, as the manifest says."""
    manifest = read_manifest(folder)
    rig, body = Rig.from_dict(manifest["rig"]), Body(**manifest["body"])
    if manifest["model"] == "whole-body":
        policy = WholeBodyPolicy(WholeBodyConfig(**manifest["config"]), rig, body, Backbone.load(folder / "vlm"))
        policy.model.load_state_dict(
            policy.model.vlm.state_dict(prefix="vlm.") | load_file(folder / "expert.safetensors")
        )
        policy.trackers = manifest["trackers"]
        return policy.ready(resolve_device(device))
    config = SlowFastConfig(**manifest["config"])
    fast = FastSystem(config, rig, body, folder / "fast")
    fast.load_state_dict(load_file(folder / "fast/model.safetensors"))
    slow = SlowSystem(config, rig, Backbone.load(folder / "slow"))
    return SlowFastPolicy(config, rig, body, slow, fast).ready(resolve_device(device))
