"""Opens whatever a user may name as a policy."""

import importlib
import re
import subprocess
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.motion import MotionPolicy
from wayforge.contracts.policy import Policy
from wayforge.contracts.robot import Body
from wayforge.models.manifest import TASKS, read_manifest
from wayforge_flows.config import RunConfig

BASELINES = ("expert", "straight")
_REFERENCES = Path("data/checkpoints")
_CLASS = r"[\w.]+:\w+"
_URL = r"(https?|grpc)://.+|[\w.-]+:\d+"


def checkpoint_folder(name: str, workspace: Path, checked: Path | None = None) -> Path:
    """The local folder of a checkpoint or a `models:/` URI. Its files are checked, unless it is the `checked` one."""
    if name.startswith("models:/"):
        from wayforge_flows.registry import Registry

        folder = Registry(workspace).checkpoint(name)
    else:
        folder = Path(name)
    if folder != checked:
        read_manifest(folder)
    return folder


def reference_checkpoints() -> dict[str, str]:
    """Those under `data/checkpoints`, by name. In a checkout that lacks them, DVC is asked for them."""
    if not any(_REFERENCES.glob("*/")) and Path("data.dvc").exists() and find_spec("dvc"):
        subprocess.run([sys.executable, "-m", "dvc", "pull", "--quiet", "data.dvc"], check=False)
    if not (found := sorted(_REFERENCES.glob("*/"), key=lambda folder: (folder.name != "laptop", folder))):
        raise InputError(f"there is nothing in {_REFERENCES}. Run `make data` in a checkout, or give --policy.")
    return {folder.name: str(folder) for folder in found}


def open_for_a_robot(name: str, device: str) -> Any:
    """A checkpoint made fast, or a client of the Triton that serves one."""
    if name.startswith("grpc://"):
        from wayforge_serving.client import open_served

        return open_served(name)
    from wayforge_serving.loading import load_fast

    return load_fast(Path(name), device)


def task_learned(checkpoint: Path) -> str:
    manifest = read_manifest(checkpoint)
    return "multitask" if manifest["config"].get("speaks") else TASKS[manifest["model"]]


def check_task(checkpoint: Path, task: str) -> Path:
    if (own := task_learned(checkpoint)) != task and (own, task) != ("multitask", "point"):
        option = f"--task {own.replace('multitask', 'point')}"
        raise InputError(f"{checkpoint} is a model of the {own} task, not of {task}. Give {option}, or its --preset.")
    return checkpoint


def pin(name: str, workspace: Path) -> str:
    """`name` with a registry alias resolved, so that every worker opens the same version."""
    return str(checkpoint_folder(name, workspace)) if name.startswith("models:/") else name


def fitted_to(name: str, config: RunConfig) -> RunConfig:
    """The config with the body that a checkpoint or a served policy was trained for, unless it names another."""
    if not config.planar or name in BASELINES:
        return config
    if Path(name).exists():
        manifest = read_manifest(check_task(Path(name), config.task))
        rig, body = Rig.from_dict(manifest["rig"]), Body(**manifest["body"])
    elif re.fullmatch(_URL, name):
        with closing(open_policy(name, "cpu")) as served:
            rig, body = served.rig, served.body
    else:
        return config
    if config.robot and rig != config.rig:
        raise InputError(
            f"{name} has other cameras than {config.robot}. Adapt it with `wayforge run --preset finetune`."
        )
    return config.model_copy(update={"body": body}) if config.body == Body() and not config.robot else config


def open_policy(name: str, device: str, task: str = "point") -> Any:
    """A `Policy`, or the string `expert`. Registry URIs must have been pinned."""
    if name == "expert":
        return name
    protocol = Policy if task != "traverse" else MotionPolicy
    if name == "straight":
        from wayforge.evaluation.baselines import Straight

        if task == "traverse":
            raise InputError("straight cannot drive the G1. Its baseline is expert.")
        return Straight()
    if Path(name).exists():
        folder = check_task(Path(name), task)
        from wayforge.models.checkpoint import load_policy

        return load_policy(folder, device)
    if re.fullmatch(_URL, name):
        from wayforge_serving.client import TritonMotionPolicy, TritonPolicy

        return (TritonPolicy if task != "traverse" else TritonMotionPolicy)(name)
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
