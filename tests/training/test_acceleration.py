"""Accelerated policies against eager transformers. They are here for the backbones that these fixtures build."""

import numpy as np
import pytest
import torch
import transformers

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.robot import Body
from wayforge.models.acceleration import accelerate, export_graphs, rehearse
from wayforge.models.checkpoint import load_policy, save_policy
from wayforge.models.expert import Expert, Layout
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.slow_fast.policy import SlowFastPolicy
from wayforge.models.whole_body.config import WholeBodyConfig
from wayforge.models.whole_body.policy import WholeBodyPolicy
from wayforge.training.config import Schedule, SftConfig
from wayforge.training.session import Session
from wayforge.training.sft import train_fast
from wayforge_flows.config import load_config


def assert_the_same_when_fast(policy, folder, graphs):
    eager = rehearse(policy.ready("cpu"), 2, 3)
    export_graphs(policy, folder)
    fast = rehearse(accelerate(policy, folder), 2, 3)
    for name in graphs:
        for (_, ours), (_, theirs) in zip(fast[name], eager[name], strict=True):
            np.testing.assert_allclose(np.hstack(ours), np.hstack(theirs), atol=2e-4)
    return fast


@pytest.mark.parametrize("slow", ["default", "qwen", pytest.param("smolvlm", marks=pytest.mark.slow)])
def test_the_slow_system_gives_the_same_logits_from_remembered_frames(new_policy, slow, tmp_path):
    policy = new_policy(slow)
    calls = assert_the_same_when_fast(policy, tmp_path, ["slow", "fast"])
    assert all("features" in inputs for inputs, _ in calls["slow"])
    encoded = rehearse(policy, 4, 5)["see"]  # history is never among them
    assert len({len(inputs["pixel_values"]) for inputs, _ in encoded}) == 1


@pytest.mark.parametrize("size", [(70, 50), (190, 128)])
def test_other_cameras_and_grids_export_too(size, tmp_path):
    rig, config = Rig((Camera("eye"),), *size), WholeBodyConfig(layers=1, history={"grids": [(2, 5), (1, 3)]})
    assert_the_same_when_fast(SlowFastPolicy(SlowFastConfig(), rig, Body()), tmp_path / "a", ["slow", "fast"])
    assert_the_same_when_fast(WholeBodyPolicy.untrained(config, rig, Body(), []), tmp_path / "b", ["move"])


def test_a_fast_system_with_a_memory_and_a_camera_off_the_axis_exports(tmp_path):
    policy = SlowFastPolicy(SlowFastConfig(fast={"memory": [0.5, 2]}), Rig((Camera("eye", forward=0.1),)), Body())
    inputs, _ = assert_the_same_when_fast(policy, tmp_path, ["fast"])["fast"][-1]
    assert inputs["images"].shape[1] == 3 and (inputs["images"][:, 0] != inputs["images"][:, 2]).any()


def test_a_pretrained_backbone_runs_in_bfloat16(new_policy):
    policy = new_policy("qwen", "qwen").ready("cpu")
    exact, halved = rehearse(policy, 1, 1), rehearse(accelerate(policy, None, halved=True), 1, 1)
    assert 0 < np.abs(exact["slow"][0][1][0] - halved["slow"][0][1][0]).max() < 0.3


def test_the_whole_body_model_is_the_same_in_onnx(references, tmp_path):
    assert_the_same_when_fast(load_policy(references["humanoid"]), tmp_path, ["move"])


def test_the_edge_models_fast_system_learns_survives_a_checkpoint_and_exports(dataset, tmp_path):
    torch.manual_seed(0)
    shape = transformers.Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=56)
    transformers.Dinov2Model(shape).save_pretrained(tmp_path / "dino")
    config = SlowFastConfig(fast={"backbone": str(tmp_path / "dino"), "dit": {"width": 64, "layers": 2}})
    policy, sft = SlowFastPolicy(config, Rig(), Body()), SftConfig(fast=Schedule(steps=30, batch=8, learning_rate=3e-3))
    losses = [row["loss"] for row in train_fast(policy, {dataset: 1}, sft, Session(tmp_path))]
    assert np.mean(losses[-8:]) < 0.5 * np.mean(losses[:3])
    save_policy(policy, tmp_path / "policy")
    before = rehearse(policy.ready("cpu"), 2, 3)["fast"][-1][1][0]
    after = assert_the_same_when_fast(load_policy(tmp_path / "policy"), tmp_path, ["fast"])["fast"][-1][1][0]
    np.testing.assert_allclose(after, before, atol=2e-4)


def test_the_edge_presets_dit_has_the_papers_size():
    fast = load_config("abot-n1-edge")[0].model.fast
    with torch.device("meta"):
        dit = Expert(fast.dit, Layout(5, 5), fast.width, fast.width)
    assert sum(weight.numel() for weight in dit.parameters()) == pytest.approx(306e6, rel=0.01)
