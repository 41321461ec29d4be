"""Two real DeepSpeed ranks on the CPU, against one process that accumulates the same micro-batches."""

import json
import shutil
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import torch
from safetensors.torch import load_file

from wayforge_flows.config import load_config
from wayforge_flows.stage import execute
from wayforge_flows.stages.generate import Generate
from wayforge_flows.stages.train import Posttrain, Train

SCHEDULE = "{steps: 6, batch: 8, micro_batch: 2, save_every: 2, learning_rate: 1.0e-4}"
TRAINERS = {
    "fast": ("smoke-point", Train, [f"sft.fast={SCHEDULE}", "sft.slow.steps=0"]),
    "slow": ("smoke-point", Train, ["sft.fast.steps=0", f"sft.slow={SCHEDULE}"]),
    "grpo": (
        "smoke-point",
        Posttrain,
        ["sft.fast.steps=0", "sft.slow.steps=0", f"grpo={SCHEDULE}", "grpo.held_out_prompts=2"],
    ),
    "whole_body": ("smoke-humanoid", Train, [f"sft.whole_body={SCHEDULE}", "scenes.train.generated=1"]),
}


def weights_in(folder):
    """Less BatchNorm's running statistics, which are those of the first rank's micro-batches."""
    named = (pair for file in sorted(folder.rglob("*.safetensors")) for pair in sorted(load_file(file).items()))
    return torch.cat([own.flatten() for name, own in named if "running_" not in name and "batches" not in name])


def outcome(workspace, stage, trainer):
    """The losses with the gradients' norms, and the weights."""
    curve = json.loads((workspace / stage.folder / "curves.json").read_text())[trainer]
    return np.array([(row["loss"], row["grad_norm"]) for row in curve]), weights_in(workspace / stage.folder)


@pytest.fixture(scope="module")
def alone(references, tmp_path_factory):
    """For a trainer: its settings, its workspace after one process has trained, and the weights that it began with."""
    made = {}

    def make(trainer):
        preset, stage, settings = TRAINERS[trainer]
        start = references["laptop" if preset == "smoke-point" else "humanoid"]
        settings = [*settings, "device=cpu", "bfloat16=false", "workers=1", f"sft.init={start}"]
        if trainer not in made:
            made[trainer] = tmp_path_factory.mktemp(trainer)
            for own in dict.fromkeys([Generate, Train, stage]):
                execute(own(load_config(preset, overrides=settings)[0], made[trainer]))
        return settings, made[trainer], weights_in(start)

    return make


def assert_alike(ours, theirs, begun):
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-3, atol=1e-5)
    assert len(ours[0]) == 6 and (ours[1] - theirs[1]).norm() < 0.02 * (theirs[1] - begun).norm()


@pytest.mark.parametrize(
    ("trainer", "zero"),
    [
        pytest.param(own, zero, marks=[pytest.mark.quick] * ((own, zero) == ("fast", 3)))
        for own in TRAINERS
        for zero in (2, 3)
    ],
)
def test_two_ranks_that_are_killed_resume_and_match_one_process(trainer, zero, alone, tmp_path):
    (preset, stage, _), (settings, single, begun) = TRAINERS[trainer], alone(trainer)
    workspace = shutil.copytree(
        single, tmp_path / "run", ignore=lambda folder, _: [stage.folder] * (folder == str(single))
    )
    settings = [*settings, "gpus=2", f"zero={zero}"]
    code = f"""
from wayforge_flows.config import load_config
from wayforge_flows.stage import execute
from wayforge_flows.stages.train import {stage.__name__} as Stage
config, folder = load_config({preset!r}, None, {settings!r}, {str(workspace)!r})
execute(Stage(config, folder))
"""
    process = psutil.Popen([sys.executable, "-c", code])
    while not (saved := list(workspace.glob(f".work/*/zero{zero}-of-2/{trainer}/checkpoint-2/whole"))):
        assert process.poll() is None
        time.sleep(0.005)
    for member in [*process.children(recursive=True), process]:
        member.kill()
    process.wait()
    assert len(list(saved[0].parent.glob("global_step2/*optim_states.pt"))) == 2
    assert not list(workspace.glob(".work/**/checkpoint-6/whole"))
    # A run that started again would lose this mark.
    for state in workspace.glob(".work/**/checkpoint-*/trainer_state.json"):
        if (state.parent / "whole").exists():
            state.write_text(state.read_text().replace('"loss":', '"resumed": true, "loss":'))
    subprocess.run([sys.executable, "-c", code], check=True)
    assert '"resumed"' in (workspace / stage.folder / "curves.json").read_text()
    assert_alike(outcome(workspace, stage, trainer), outcome(single, stage, trainer), begun)
