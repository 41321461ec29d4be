"""Writes a Triton model repository from a checkpoint."""

import json
import shutil
from pathlib import Path

from wayforge.contracts.policy import REMEMBERED_DECISIONS
from wayforge.contracts.robot import HORIZON
from wayforge.models.manifest import read_manifest
from wayforge.models.slow_fast.config import TINY, SlowFastConfig

CHECKPOINT = "slow/1/checkpoint"
_OUTPUTS = {
    "slow": [("PIXEL", "FP64", [3])],
    "fast": [("WAYPOINTS", "FP64", [HORIZON, 3]), ("ARRIVE", "UINT8", [HORIZON])],
}


def write_repository(checkpoint: Path, folder: Path) -> None:
    manifest = read_manifest(checkpoint)
    config, rig = SlowFastConfig(**manifest["config"]), manifest["rig"]
    images = [len(rig["cameras"]), rig["height"], rig["width"], 3]
    remembered = max(config.history, default=1)
    memory = {
        "slow": (REMEMBERED_DECISIONS, remembered),
        "fast": (1, 0) if config.fast.backbone == TINY else (remembered, remembered),
    }
    shutil.copytree(checkpoint, folder / CHECKPOINT)
    for name, (decisions, views) in memory.items():
        required = [("TIME", "FP64", []), ("IMAGES", "UINT8", images), ("ODOMETRY", "FP64", [3]), ("GOAL", "FP64", [2])]
        optional = [("PAST", "FP64", [-1, 7]), ("PAST_IMAGES", "UINT8", [-1, *images])]
        description = json.dumps({"rig": rig, "body": manifest["body"], "decisions": decisions, "views": views})
        lines = [f'name: "{name}"', 'backend: "python"', "max_batch_size: 0", "instance_group { kind: KIND_CPU }"]
        for role, tensors, more in (
            ("input", required, ""),
            ("input", optional, " optional: true"),
            ("output", _OUTPUTS[name], ""),
        ):
            lines += [
                f'{role} {{ name: "{key}" data_type: TYPE_{kind} dims: {[-1, *dims]}{more} }}'
                for key, kind, dims in tensors
            ]
        lines.append(f'parameters {{ key: "wayforge" value {{ string_value: {json.dumps(description)} }} }}')
        (folder / name / "1").mkdir(parents=True, exist_ok=True)
        (folder / name / "config.pbtxt").write_text("\n".join(lines) + "\n")
        (folder / name / "1/model.py").write_text("from wayforge_serving.triton_model import TritonPythonModel\n")
