import mujoco
import numpy as np
import pytest
import torch

from wayforge.robots.g1.config import BUNDLED, Humanoid
from wayforge.robots.g1.features import ACTION_MIRROR, FEATURES, MIRROR
from wayforge.robots.g1.model import world_model
from wayforge.robots.g1.network_file import open_network
from wayforge.tasks.drills import drill
from wayforge.training.tracker.arena import Arena
from wayforge.training.tracker.clearance import FAR, clearances, hull
from wayforge.training.tracker.config import Hardships, Reward, TrackerTraining
from wayforge.training.tracker.motions import Library, save_motions
from wayforge.training.tracker.network import Symmetric
from wayforge.training.tracker.ppo import advantages
from wayforge.training.tracker.recipe import export_tracker, learn_from_reward, learn_from_teacher

SMALL = TrackerTraining(
    hardships={"ambush": 0.3}, imitation_steps=2400, steps=6 * 96, robots=8, horizon=12, widths=(32,), save_every=2
)


@pytest.fixture(scope="module")
def motions():
    return [drill(skill, Humanoid(), np.random.default_rng(0)) for skill in ("step over", "crouch", "squeeze")]


@pytest.fixture(scope="module")
def library(motions, tmp_path_factory):
    path = tmp_path_factory.mktemp("motions") / "0.npz"
    save_motions(motions, path)
    return Library([path], None)


def test_clearance_agrees_with_mujocos_distances(motions):
    for frames, boxes in motions:
        model, frames = world_model(None, boxes), frames[::12].copy()
        data, ours = mujoco.MjData(model), clearances(hull(None), frames, boxes[None], np.zeros(len(frames), int))
        for frame, gap in zip(frames, ours, strict=True):
            data.qpos = frame
            mujoco.mj_kinematics(model, data)
            pairs = ((box, part) for box in range(1, len(boxes) + 1) for part in range(len(boxes) + 1, model.ngeom))
            assert gap == pytest.approx(
                min(mujoco.mj_geomDistance(model, data, *pair, FAR, None) for pair in pairs), abs=0.005
            )
        assert ours.min() < 0.15


def test_the_network_is_exactly_symmetric_and_its_file_computes_the_same(tmp_path):
    torch.manual_seed(0)
    network, inputs = Symmetric(MIRROR, (16, 8), ACTION_MIRROR, 0.25), torch.randn(50, FEATURES) + 1
    torch.nn.init.normal_(network.halves[-1].weight)
    network.calibrate(inputs)
    export_tracker(network, tmp_path / "tracker.onnx")
    plain, flipped = (
        open_network(str(tmp_path / "tracker.onnx")).run(None, {"features": own.float().numpy()})[0]
        for own in (inputs, inputs[:, MIRROR[0]] * torch.tensor(MIRROR[1]))
    )
    assert plain.std() > 0.02
    (network := Symmetric(MIRROR, (16, 8), ACTION_MIRROR, 0.25)).take_from(str(tmp_path / "tracker.onnx"))
    np.testing.assert_allclose(flipped, plain[:, ACTION_MIRROR[0]] * ACTION_MIRROR[1], atol=1e-5)
    np.testing.assert_allclose(network((inputs - network.centre) / network.spread).detach(), plain, atol=1e-5)


def test_advantages_are_discounted_returns_less_values_and_stop_at_an_episodes_end():
    rewards, values = np.array([[1.0], [2], [4], [8]]), np.array([[10.0], [20], [30], [40], [50]])
    fell = np.array([[False], [True], [False], [False]])
    expected = np.array([1 + 0.5 * 2 - 0.25 * 0.1, 2 - 0.5 * 0.1, 4 + 0.5 * 8 + 0.25 * 50, 8 + 0.5 * 50]) - [
        10,
        20,
        30,
        40,
    ]
    np.testing.assert_allclose(advantages(rewards, values, fell, fell, 0.5, 1.0)[:, 0], expected)


def test_the_arena_pays_a_good_tracker_more_than_none_and_ends_the_episodes_of_those_that_fall(library):
    network, results = open_network(str(BUNDLED)), {}
    for gain in (0, 1):
        arena = Arena(library, 12, Hardships(push=0), Reward(), 1)
        arena.begin(np.random.default_rng(0))
        outcomes = [arena.step(gain * network.run(None, {"features": arena.features})[0]) for _ in range(150)]
        results[gain] = np.mean([one.reward for one in outcomes]), np.sum([one.fell & one.over for one in outcomes])
    assert results[1][0] > 1.3 * results[0][0] and results[1][1] <= 1 and results[0][1] >= 8


def test_a_killed_ppo_run_ends_with_the_same_weights(library, tmp_path):
    start = tmp_path / "actor.safetensors"
    curve = learn_from_teacher(library, Humanoid(), SMALL, 0, start, lambda share: None)
    assert curve[-1]["step"] == 2400

    def kill(share):
        if share > 0.8:
            raise KeyboardInterrupt

    whole, curve = learn_from_reward(library, SMALL, 0, start, tmp_path / "whole.pt", lambda share: None)
    with pytest.raises(KeyboardInterrupt):
        learn_from_reward(library, SMALL, 0, start, tmp_path / "killed.pt", kill)
    shares = []
    resumed, same = learn_from_reward(library, SMALL, 0, start, tmp_path / "killed.pt", shares.append)
    assert len(shares) == 2 and same == curve and curve[-1]["kl"] > 0
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
