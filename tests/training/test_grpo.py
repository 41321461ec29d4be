import numpy as np
import pytest
import torch

from wayforge.contracts.cameras import UNSEEN, Rig
from wayforge.data.noise import Noise
from wayforge.models.checkpoint import load_policy, save_policy
from wayforge.training import session as sessions
from wayforge.training.config import GrpoConfig, RewardConfig
from wayforge.training.grpo import grpo_trainer, train_grpo
from wayforge.training.prompts import PromptPool, balance, zones
from wayforge.training.rewards import minimum_distance, reward, safety_reward
from wayforge.training.session import Session
from wayforge_flows.bench.grpo import stock_twin

REWARD = RewardConfig()


@pytest.mark.parametrize("backbone", ["default", "qwen", pytest.param("smolvlm", marks=pytest.mark.slow)])
def test_loss_and_gradients_equal_the_stock_trainers(new_policy, dataset, tmp_path, monkeypatch, backbone):
    monkeypatch.setattr(sessions, "has_bf16", lambda device: False)
    policy = new_policy(backbone)
    policy.slow.backbone.model.config.vision_config.frozen = True
    save_policy(policy, tmp_path / "policy")
    policy, config = load_policy(tmp_path / "policy"), GrpoConfig(steps=1, batch=4, group=4, kl=0.3)
    ours, model = (
        grpo_trainer(PromptPool(dataset, [0], policy, Noise()), config, Session(tmp_path)),
        policy.slow.backbone.model,
    )
    # An untrained model earns the floor every time, and equals its anchor: both would make the loss trivial.
    ours.reward_funcs[0] = lambda completion_ids, **_: [float(sum(ids) % 7) for ids in completion_ids]
    ours.reward_funcs[0].__name__ = "varied"
    with torch.no_grad():
        model.lm_head.weight.mul_(1.2)
    stock = stock_twin(ours, model.train(), config.batch)
    rows = [stock.train_dataset[number] for number in range(4) for _ in range(4)]
    theirs = stock._generate_and_score_completions(rows)
    encoded = policy.slow.backbone.encode(ours.prompts([0, 1, 2, 3]))
    grouped = ours.score_answers([row["number"] for row in rows], encoded, theirs["completion_ids"])
    assert not encoded["attention_mask"].all()
    for name in ("advantages", "ref_per_token_logps"):
        torch.testing.assert_close(grouped[name], theirs[name], atol=2e-4, rtol=1e-4)

    results = []
    for trainer, inputs in ((ours, grouped), (stock, theirs)):
        trainer.current_gradient_accumulation_steps = 1
        model.zero_grad()
        (loss := trainer.compute_loss(model, inputs)).backward()
        results.append(
            (
                loss.item(),
                torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.grad is not None]),
            )
        )
    assert results[0][0] == pytest.approx(results[1][0], rel=2e-3, abs=1e-7)
    assert results[1][0] != 0
    assert (results[0][1] - results[1][1]).norm() < 1e-3 * results[1][1].norm()


def test_grpo_runs_through_lora_and_merges_it(new_policy, dataset, tmp_path):
    save_policy(new_policy("qwen"), tmp_path / "before")
    pool = PromptPool(dataset, [0], load_policy(tmp_path / "before"), Noise())
    assert len(train_grpo(pool, GrpoConfig(steps=2, batch=2, group=2, lora_rank=2), Session(tmp_path))) == 2
    save_policy(pool.policy, tmp_path / "after")
    assert (
        load_policy(tmp_path / "after").slow.backbone.model.state_dict().keys()
        == pool.policy.slow.backbone.model.state_dict().keys()
    )


def test_rewards_rank_answers_as_the_paper_means_them_to():
    label = [1, 0.5, 0.4]
    ranked = [
        (label, 1.0),
        ([1, 0.56, 0.4], 1.0),
        ([0, 0.5, 0.4], 1.0),
        ([UNSEEN, 0.5, 0], np.nan),
        (label, 0.0),
        ([np.nan] * 3, np.nan),
    ]
    pixels, clearance = (np.array(column, float) for column in zip(*ranked, strict=True))
    earned = reward(pixels, np.tile(label, (len(ranked), 1)), clearance, Rig(), 0.2, REWARD)
    assert (np.diff(earned) < 0).all()
    assert earned[0] == pytest.approx(0.1 + 0.5 - 0.4 * 0.1)


def test_safety_is_flat_when_clear_exponential_inside_the_margin_and_floored():
    np.testing.assert_allclose(
        safety_reward(np.array([2, 0.55, 0.45, 0]), 0.55, REWARD), [-0.1, -0.1, -0.1 * np.exp(0.6), -3]
    )


def test_at_the_minimum_distance_the_target_keeps_exactly_its_share_of_the_variance():
    config, rng = RewardConfig(clearance_spread=0.01, target_spread=0.025), np.random.default_rng(0)
    target, clearance = rng.multivariate_normal([0, 0], [[1, -config.conflict], [-config.conflict, 1]], 400_000).T
    aligned = config.target_weight * config.target_spread * target
    safety = config.safety_weight * safety_reward(
        minimum_distance(0.55, config) + config.clearance_spread * clearance, 0.55, config
    )
    assert aligned.var() / (aligned + safety).var() == pytest.approx(config.stability, abs=0.01)


def test_prompts_come_at_five_three_two_with_actions_even_and_the_unstable_left_out():
    rng = np.random.default_rng(0)
    clearance, action = rng.uniform(0.1, 3, 20_000), rng.choice(3, 20_000, p=[0.8, 0.15, 0.05])
    zone = zones(clearance, 0.55, REWARD)
    rows = balance(zone, action, 30_000, rng)
    assert clearance[rows].min() > minimum_distance(0.55, REWARD)
    np.testing.assert_allclose(np.bincount(zone[rows]) / len(rows), [0.5, 0.3, 0.2], atol=0.01)
    np.testing.assert_allclose(np.bincount(action[rows]) / len(rows), 1 / 3, atol=0.01)
