"""Opens a checkpoint for serving, as the environment says."""

import os
import tempfile
from pathlib import Path
from typing import Any

import torch

from wayforge.contracts.errors import InputError
from wayforge.models.acceleration import accelerate, export_graphs
from wayforge.models.checkpoint import load_policy, resolve_device

_ENGINES = {"auto": None, "float32": False, "bfloat16": True, "eager": None}


def load_fast(checkpoint: Path, device: str = "auto", exported: Path | None = None) -> Any:
    """An accelerated policy. Its graphs are exported now, unless they have been."""
    if (engine := os.environ.get("WAYFORGE_SERVING_ENGINE", "auto")) not in _ENGINES:
        raise InputError(f"WAYFORGE_SERVING_ENGINE is {engine}. Choose one of: {', '.join(_ENGINES)}.")
    # One thread each by default, since the slow and the fast system run side by side.
    torch.set_num_threads(int(os.environ.get("WAYFORGE_SERVING_THREADS", "1")))
    policy = load_policy(checkpoint, device)
    if engine == "eager":
        return policy
    with tempfile.TemporaryDirectory() as scratch:
        if not exported and resolve_device(device) == "cpu":
            export_graphs(policy, Path(scratch))
        return accelerate(policy, exported or Path(scratch), _ENGINES[engine])
