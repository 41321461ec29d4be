import numpy as np
import pytest
import torch

from wayforge.contracts.errors import InputError
from wayforge.contracts.policy import EpisodeState, Observation
from wayforge.data.noise import Noise
from wayforge.data.reader import Frames
from wayforge.data.samples import Samples
from wayforge.models.backbone import chat
from wayforge.models.checkpoint import load_policy, save_policy
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.slow_fast.policy import SlowFastPolicy
from wayforge.training.batches import _deal, batches
from wayforge.training.config import GrpoConfig, Schedule, SftConfig
from wayforge.training.grpo import train_grpo
from wayforge.training.prompts import PromptPool
from wayforge.training.session import Session
from wayforge.training.sft import _SlowTrainer, encode_slow, share_front_end, train_fast, train_slow


def batch(dataset, policy, count=6):
    return Samples(Frames(dataset, [0]), np.arange(count) * 9, policy.config, Noise(), np.random.default_rng(0))


def drive(policy, dataset):
    """Pixels and waypoints over three decisions, so that memory is used."""
    frames, states, outputs = Frames(dataset, [0]), [EpisodeState(0)], []
    for row in range(3):
        seen = [Observation(row, frames.images(np.array(row)), np.array([row / 4, 0, 0]), np.array([4.0, 1]))]
        states[0].remember(policy.reason(seen, states)[0])
        outputs += [states[0].decisions[-1].pixel, policy.act(seen, states)[0].waypoints.ravel()]
    return np.concatenate(outputs)


@pytest.mark.parametrize(
    ("slow", "fast", "rank", "steps"),
    [
        ("default", "default", 0, 30),
        ("qwen", "qwen", 0, 20),
        ("qwen", "qwen", 4, 20),
        pytest.param("smolvlm", "default", 4, 6, marks=pytest.mark.slow),
        pytest.param("default", "smolvlm", 4, 10, marks=pytest.mark.slow),
    ],
)
def test_both_systems_learn_and_their_checkpoint_drives_the_same(
    new_policy, dataset, tmp_path, slow, fast, rank, steps
):
    policy, schedule = new_policy(slow, fast), Schedule(steps=steps, batch=4, learning_rate=3e-3, lora_rank=rank)
    config, session = SftConfig(fast=schedule, slow=schedule), Session(tmp_path)
    curves = [train_fast(policy, {dataset: 1}, config, session)]
    share_front_end(policy)
    curves.append(train_slow(policy, {dataset: 1}, config, session))
    for curve in curves:
        assert np.mean([row["loss"] for row in curve[-3:]]) < np.mean([row["loss"] for row in curve[:2]])
    save_policy(policy, tmp_path / "policy")
    assert {path.suffix for path in (tmp_path / "policy").rglob("*.*")} <= {".json", ".safetensors", ".jinja"}
    np.testing.assert_allclose(
        drive(load_policy(tmp_path / "policy"), dataset), drive(policy.ready("cpu"), dataset), atol=1e-4
    )


def test_the_direct_encoding_is_what_the_stock_processor_gives(new_policy, dataset):
    policy = new_policy()
    prompts, processor = policy.slow.prompts(batch(dataset, policy).slow()[0]), policy.slow.backbone.processor
    texts = processor.apply_chat_template([chat(prompt) for prompt in prompts], tokenize=False)
    stock = processor(
        text=texts,
        images=[part for prompt in prompts for part in prompt if not isinstance(part, str)],
        padding=True,
        return_tensors="pt",
    )
    assert not stock["attention_mask"].all()
    for name, tensor in policy.slow.backbone.encode(prompts).items():
        assert torch.equal(tensor.float(), stock[name].float())


@pytest.mark.parametrize("backbone", ["default", "qwen"])
def test_the_slow_loss_is_the_models_own_cross_entropy(new_policy, dataset, backbone):
    policy = new_policy(backbone).ready("cpu")
    model, encoded = policy.slow.backbone.model, encode_slow(policy, batch(dataset, policy))
    torch.testing.assert_close(_SlowTrainer.compute_loss(None, model, encoded), model(**encoded).loss)


def test_a_label_survives_spelling_and_parsing_to_within_half_a_bin(new_policy, dataset):
    policy = new_policy()
    labels = Frames(dataset, [0])["affordance.pixel"]
    answers = policy.slow.backbone.tokenizer(
        [text + "<end>" for text in policy.slow.vocabulary.spell_pixels(labels)]
    ).input_ids
    assert (
        np.abs(policy.slow.schema.parse(["point"] * len(answers), answers).pixel - labels)
        <= [0, 0.5 / 48 + 1e-6, 0.5 / 96 + 1e-6]
    ).all()
    broken = [answers[0][:2], answers[0][::-1], answers[0][:1] * 2 + answers[0][2:]]
    assert np.isnan(policy.slow.schema.parse(["point"] * 3, broken).pixel).all()


@pytest.mark.parametrize("system", ["fast", "slow", "grpo"])
@pytest.mark.parametrize(("backbone", "rank"), [("default", 0), ("qwen", 0), ("qwen", 2)])
def test_a_run_cut_off_while_saving_resumes_to_the_same_weights(new_policy, dataset, tmp_path, system, backbone, rank):
    schedule = Schedule(steps=12, batch=2, learning_rate=1e-3, save_every=4, lora_rank=rank)
    save_policy(new_policy(backbone, backbone), tmp_path / "start")

    def weights(work, progress=lambda step: None):
        torch.manual_seed(0)
        policy, session = load_policy(tmp_path / "start"), Session(work, progress=progress)
        if system == "grpo":
            curve = train_grpo(PromptPool(dataset, [0], policy, Noise()), GrpoConfig(**dict(schedule)), session)
        else:
            train = train_fast if system == "fast" else train_slow
            curve = train(policy, {dataset: 1}, SftConfig(fast=schedule, slow=schedule), session)
        return policy.fast.state_dict() | policy.slow.backbone.model.state_dict(), curve

    with pytest.raises(ZeroDivisionError):
        weights(tmp_path / "cut", lambda step: 1 / (step - 10))
    (latest,) = tmp_path.glob("cut/*/checkpoint-8")
    (latest / "whole").unlink()
    (latest / "model.safetensors").write_bytes(b"half")
    straight, curve = weights(tmp_path / "straight")
    for _ in ("resumed", "found finished"):
        again, curve_again = weights(tmp_path / "cut")
        torch.testing.assert_close(again, straight, rtol=0, atol=0)
        assert [row["loss"] for row in curve_again] == [row["loss"] for row in curve]


def test_remembered_views_and_poses_are_in_training_what_they_are_on_a_robot(dataset, monkeypatch):
    frames, config = Frames(dataset, [0]), SlowFastConfig(fast={"memory": [0.5, 1.5]})
    policy, state, given = SlowFastPolicy(config, frames.rig, frames.description.body), EpisodeState(0), []
    monkeypatch.setattr(
        policy.fast, "steer", lambda own: given.append(own) or (np.zeros((1, 5, 3)), np.zeros((1, 1, 5), bool))
    )
    for row in range(6):
        seen = Observation(row / 2, frames.images(np.array(row)), frames["observation.state"][row], np.ones(2))
        policy.act([seen], [state])
    trained = Samples(frames, np.arange(6), config, Noise(mirror=False), np.random.default_rng(0)).fast(False)[0]
    assert (np.concatenate([own.recent for own in given]) == trained.recent).all()
    np.testing.assert_allclose(np.concatenate([own.passed for own in given]), trained.passed, atol=1e-5)
    mirrored = Samples(frames, np.full(20, 5), config, Noise(), np.random.default_rng(0)).fast(False)[0]
    flipped = (mirrored.recent != trained.recent[5]).any((1, 2, 3, 4))
    assert flipped.any() and (mirrored.passed[flipped] == trained.passed[5] * [1, -1, -1]).all()


def test_datasets_take_turns_by_weight_and_none_skips_a_batch():
    deals = [_deal(np.array([0.5, 0.2, 0.3]), number) for number in range(1000)]
    for source, share in enumerate((500, 200, 300)):
        turns = [turn for dealt, turn in deals if dealt == source]
        assert turns == list(range(len(turns)))
        assert abs(len(turns) - share) <= 1


@pytest.mark.parametrize("lanes", [2, 8])
def test_the_lanes_of_a_step_read_disjoint_frames_and_where_they_can_disjoint_files(dataset, lanes):
    def encode(frames, rows, rng):
        return {"read": set(frames["index"][rows]), "held": set(frames["index"])}

    collate = batches(Frames(dataset, [0]).rig, "point", {dataset: 1}, 0, lanes, encode)
    taken = [collate([{"position": 4 * number}] * 4) for number in range(5 * lanes)]
    assert len(set().union(*(own["read"] for own in taken))) == 4 * len(taken)
    assert taken[0]["held"].isdisjoint(taken[1]["held"]) == (lanes == 2)  # it has four training files


@pytest.mark.parametrize(
    "file", ["fast/model.safetensors", "slow/model.safetensors", "slow/tokenizer.json", "wayforge.json"]
)
def test_a_damaged_checkpoint_names_the_file(new_policy, tmp_path, file):
    save_policy(new_policy(), tmp_path)
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes()[:-9])
    with pytest.raises(InputError, match=f"damaged.*{file}"):
        load_policy(tmp_path)


def test_other_cameras_are_an_error(new_policy):
    with pytest.raises(InputError, match="needs uint8 images of shape"):
        new_policy().act(
            [Observation(0, np.zeros((1, 64, 96, 3), np.uint8), np.zeros(3), np.ones(2))], [EpisodeState(0)]
        )
