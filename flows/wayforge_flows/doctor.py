"""What this machine can run, found by trying."""

import importlib
import os
import shutil
from collections.abc import Callable
from functools import partial
from importlib import metadata
from typing import Literal, NamedTuple

from wayforge.machine import cores

_MEMORY, _DISK = 6, 5  # GB that the laptop preset needs


class Finding(NamedTuple):
    status: Literal["ok", "absent", "broken"]
    subject: str
    detail: str


def _package(name: str) -> str:
    importlib.import_module(name)
    return metadata.version(name)


def _machine() -> str:
    memory, disk = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9, shutil.disk_usage(".").free / 1e9
    found = f"{cores()} cores, {memory:.0f} GB of memory, {disk:.0f} GB of free disk"
    if memory < _MEMORY or disk < _DISK:
        raise RuntimeError(f"{found}; the laptop preset needs {_MEMORY} and {_DISK}")
    return found


def _renderer() -> str:
    import numpy as np

    from wayforge.contracts.cameras import Rig
    from wayforge.contracts.robot import Body
    from wayforge.tasks.site import Site

    if not np.ptp(Site("home:0", Body()).look(Rig(), np.array([[1.5, 1.5, 0.0]]))):
        raise RuntimeError("it drew a blank picture")
    return "draws a generated home"


def _bfloat16() -> str:
    from wayforge.training.session import has_bf16

    if not has_bf16("cpu"):
        raise RuntimeError("this CPU has no AVX512-BF16, so it trains in float32, which is slower")
    return "the CPU has it"


def _gpu() -> str:
    import torch

    if not torch.cuda.is_available():
        raise RuntimeError("torch finds none; the CPU is used")
    return torch.cuda.get_device_name()


def _triton() -> str:
    from wayforge_serving.server import WHEEL, obstacle

    if reason := obstacle():
        raise RuntimeError(f"{reason}; runs finish without serving")
    return shutil.which("tritonserver") or f"from {WHEEL}, downloaded on first use"


def examine() -> list[Finding]:
    packages = ("torch", "transformers", "trl", "numba", "prefect", "mlflow", "great_expectations")
    needed: dict[str, Callable[[], str]] = {name: partial(_package, name) for name in packages} | {
        "renderer": _renderer
    }
    optional: dict[str, Callable[[], str]] = {
        "machine": _machine,
        "bfloat16": _bfloat16,
        "gpu": _gpu,
        "triton": _triton,
    }
    optional |= {name: partial(_package, name) for name in ("dvc", "mujoco", "mink")}
    findings = []
    for subject, check in (needed | optional).items():
        try:
            findings.append(Finding("ok", subject, check()))
        except Exception as error:
            findings.append(Finding("broken" if subject in needed else "absent", subject, str(error)))
    return findings
