"""Writes a Triton model repository from a checkpoint."""

import json
import shutil
from pathlib import Path

from wayforge.contracts.motion import FRAME
from wayforge.contracts.policy import REMEMBERED_DECISIONS
from wayforge.contracts.robot import HORIZON
from wayforge.models.manifest import TINY, read_manifest
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.whole_body import target
from wayforge.models.whole_body.config import WholeBodyConfig

Ports = list[tuple[str, str, list[int]]]
"""Each tensor's name, type, and shape after the batch."""


def checkpoint_in(repository: Path) -> Path:
    return next(repository.glob("*/1/checkpoint"))


def write_repository(checkpoint: Path, folder: Path) -> None:
    manifest = read_manifest(checkpoint)
    rig = manifest["rig"]
    images, description = [len(rig["cameras"]), rig["height"], rig["width"], 3], {"rig": rig, "body": manifest["body"]}
    if manifest["model"] == "whole-body":
        _write_whole_body(folder, WholeBodyConfig(**manifest["config"]), images, description)
    else:
        _write_slow_fast(folder, SlowFastConfig(**manifest["config"]), images, description)
    shutil.copytree(
        checkpoint, folder / ("whole_body" if manifest["model"] == "whole-body" else "slow") / "1/checkpoint"
    )


def _write_slow_fast(folder: Path, config: SlowFastConfig, images: list[int], description: dict) -> None:
    inputs: Ports = [
        ("TIME", "FP64", []),
        ("IMAGES", "UINT8", images),
        ("ODOMETRY", "FP64", [3]),
        ("GOAL", "FP64", [2]),
    ]
    optional = [("PAST", "FP64", [-1, 7]), ("PAST_IMAGES", "UINT8", [-1, *images])]
    remembered = max(config.history, default=1)
    fast = (1, 0) if config.fast.backbone == TINY else (remembered, remembered)
    for name, (decisions, views), outputs in (
        ("slow", (REMEMBERED_DECISIONS, remembered), [("PIXEL", "FP64", [3])]),
        ("fast", fast, [("WAYPOINTS", "FP64", [HORIZON, 3]), ("ARRIVE", "UINT8", [HORIZON])]),
    ):
        _write_model(folder / name, inputs, optional, outputs, description | {"decisions": decisions, "views": views})


def _write_whole_body(folder: Path, config: WholeBodyConfig, images: list[int], description: dict) -> None:
    slots = len(config.history.slots)
    inputs: Ports = [
        ("INSTRUCTIONS", "UINT8", [-1]),
        ("IMAGES", "UINT8", [slots, *images]),
        ("AGES", "INT64", [slots]),
        ("STATE", "FP64", [FRAME]),
        ("COMMITTED", "FP64", [1 + target.LONGEST_PREFIX, FRAME]),
        ("PREFIX", "INT64", []),
        ("TRAIL", "FP64", [-1, 4]),
        ("HALTING", "UINT8", []),
        ("SEEDS", "INT64", []),
    ]
    outputs: Ports = [("FRAMES", "FP64", [1 + target.HORIZON, FRAME]), ("ARRIVED", "UINT8", [])]
    _write_model(folder / "whole_body", inputs, [], outputs, description | {"history": config.history.model_dump()})


def _write_model(folder: Path, inputs: Ports, optional: Ports, outputs: Ports, description: dict) -> None:
    lines = [f'name: "{folder.name}"', 'backend: "python"', "max_batch_size: 0", "instance_group { kind: KIND_CPU }"]
    for role, ports, more in (("input", inputs, ""), ("input", optional, " optional: true"), ("output", outputs, "")):
        lines += [
            f'{role} {{ name: "{key}" data_type: TYPE_{kind} dims: {[-1, *dims]}{more} }}' for key, kind, dims in ports
        ]
    lines.append(f'parameters {{ key: "wayforge" value {{ string_value: {json.dumps(json.dumps(description))} }} }}')
    (folder / "1").mkdir(parents=True, exist_ok=True)
    (folder / "config.pbtxt").write_text("\n".join(lines) + "\n")
    (folder / "1/model.py").write_text("from wayforge_serving.triton_model import TritonPythonModel\n")
