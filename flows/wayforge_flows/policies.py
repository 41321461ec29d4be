"""Opens whatever a user may name as a policy."""

import importlib
import re
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from wayforge.contracts.errors import InputError
from wayforge.contracts.motion import MotionPolicy
from wayforge.contracts.policy import Policy
from wayforge.contracts.robot import Body
from wayforge.models.manifest import TASKS, read_manifest

BASELINES = ("expert", "straight")
_CLASS = r"[\w.]+:\w+"
_URL = r"(https?|grpc)://.+|[\w.-]+:\d+"


def checkpoint_folder(name: str, workspace: Path) -> Path:
    """The checked local folder of a checkpoint, given as a folder or a `models:/` URI."""
    if name.startswith("models:/"):
        from wayforge_flows.registry import Registry

        folder = Registry(workspace).checkpoint(name)
    else:
        folder = Path(name)
    read_manifest(folder)
    return folder


def check_task(checkpoint: Path, task: str) -> Path:
    if (own := TASKS[read_manifest(checkpoint)["model"]]) != task:
        raise InputError(
            f"{checkpoint} is a model of the {own} task, not of {task}. Give --task {own}, or its --preset."
        )
    return checkpoint


def pin(name: str, workspace: Path) -> str:
    """`name` with a registry alias resolved, so that every worker opens the same version."""
    return str(checkpoint_folder(name, workspace)) if name.startswith("models:/") else name


def trained_body(name: str) -> Body | None:
    """The robot that a checkpoint or a served policy was trained for."""
    if Path(name).exists() and name not in BASELINES:
        return Body(**read_manifest(Path(name))["body"])
    if re.fullmatch(_URL, name):
        with closing(open_policy(name, "cpu")) as served:
            return served.body
    return None


def open_policy(name: str, device: str, task: str = "point") -> Any:
    """A `Policy`, or the string `expert`. Registry URIs must have been pinned."""
    if name == "expert":
        return name
    protocol = Policy if task == "point" else MotionPolicy
    if name == "straight":
        from wayforge.evaluation.baselines import Straight

        if task != "point":
            raise InputError("straight cannot drive the G1. Its baseline is expert.")
        return Straight()
    if Path(name).exists():
        folder = check_task(Path(name), task)
        from wayforge.models.checkpoint import load_policy

        return load_policy(folder, device)
    if re.fullmatch(_URL, name):
        from wayforge_serving.client import TritonMotionPolicy, TritonPolicy

        return (TritonPolicy if task == "point" else TritonMotionPolicy)(name)
    if re.fullmatch(_CLASS, name):
        return _instantiate(name, protocol)
    raise InputError(
        f"there is no policy at {name}. Give a checkpoint folder, a models:/ URI, a Triton URL, module:Class, "
        f"or one of {', '.join(BASELINES)}."
    )


def _instantiate(reference: str, protocol: Any) -> Any:
    module, name = reference.split(":")
    sys.path.append(str(Path.cwd()))
    try:
        kind = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot import {module}:{name}: {error}. It must be installed, or in this folder.") from error
    policy = kind()
    if not isinstance(policy, protocol):
        raise InputError(
            f"{reference} lacks a member of {protocol.__module__}.{protocol.__name__}. See docs/evaluation.md."
        )
    return policy
