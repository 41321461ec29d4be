import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import between, compose
from wayforge.contracts.motion import planar
from wayforge.data.motion_samples import motion_samples, reference_chunks, upsampling
from wayforge.data.quiz import read_quiz
from wayforge.data.reader import Frames, Stream
from wayforge.models.checkpoint import load_policy, save_policy
from wayforge.models.whole_body.config import History, WholeBodyConfig
from wayforge.models.whole_body.target import PLANAR, as_frames, as_target
from wayforge.training.config import Schedule, SftConfig
from wayforge.training.session import Session
from wayforge.training.whole_body import new_policy, train_whole_body
from wayforge_flows.config import load_config
from wayforge_flows.stage import execute
from wayforge_flows.stages.generate import Generate

SMALL = WholeBodyConfig(width=32, layers=1, expert={"width": 64, "layers": 2})


@pytest.fixture(scope="module")
def motions(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("motions")
    overrides = ["scenes.train.generated=1", "generate.plain=0", "workers=1"]
    execute(Generate(load_config("smoke-humanoid", overrides=overrides)[0], workspace))
    return workspace / "dataset"


@pytest.fixture(scope="module")
def frames(motions):
    return Frames(motions, [0])


def samples(frames, rows=None, mirror=False):
    return motion_samples(
        frames, np.arange(len(frames)) if rows is None else rows, History(), mirror, np.random.default_rng(0)
    )


def schedule(steps, **more):
    return SftConfig(whole_body=Schedule(steps=steps, batch=16, learning_rate=4e-3, save_every=2), **more)


def test_a_recovery_label_starts_where_the_robot_is_and_ends_on_the_reference(frames):
    situation, labels = samples(frames)
    reference = planar(reference_chunks(frames, np.arange(len(frames))))
    chunks = as_frames(situation.committed[:, 0], labels.chunk)
    first = np.hypot(*between(reference[:, 0], planar(situation.committed[:, 0]))[:, :2].T)
    last = np.hypot(*between(reference[:, -1], planar(chunks[:, -1]))[:, :2].T)
    seen = between(compose(reference[:, 0], frames["world.offset"]), planar(frames["observation.state"]))
    assert (
        np.abs(seen).mean() < 0.02
        and first.mean() > 0.04
        and last[first > 0.1].mean() < 0.35 * first[first > 0.1].mean()
    )
    np.testing.assert_allclose(chunks[:, :9, 7:], situation.committed[:, 1:, 7:])


def test_a_mirror_turns_the_views_the_words_the_motion_and_the_answers_together(frames):
    rows = np.full(
        60, np.abs(as_target(reference_chunks(frames, np.arange(len(frames))))[:, -1, PLANAR][:, 2]).argmax()
    )
    situation, labels = samples(frames, rows, mirror=True)
    flip = (situation.images[:, 0] != frames.images(rows)).any((1, 2, 3, 4))
    np.testing.assert_array_equal(situation.images[flip][0], situation.images[~flip][0, ..., ::-1, :])
    assert len(set(np.sign(labels.chunk[:, -1, PLANAR][:, 2]) * (1 - 2 * flip))) == 1
    assert (labels.answers[flip][0, 1:4] + labels.answers[~flip][0, 1:4] == 47).all()
    sides = [
        [word for word in text.replace(",", " ").replace(".", " ").split() if word in ("left", "right")]
        for text in situation.instructions
    ]
    assert sides[0] and all((own == sides[0]) == (turned == flip[0]) for own, turned in zip(sides, flip, strict=True))


def test_rare_behaviours_are_drawn_by_their_weight(motions, frames):
    drawn = np.bincount(Stream(motions, 0, upsampling).take(0, len(frames))[1], minlength=len(frames))
    expected, rare = upsampling(frames) / upsampling(frames).mean(), frames["behaviour"] > 0
    assert np.abs(drawn - expected).max() < 1 and drawn[rare].mean() > 1.3 * drawn[~rare].mean()


def test_it_learns_keeps_its_prefix_and_survives_a_checkpoint(motions, frames, tmp_path):
    torch.manual_seed(0)
    policy, (situation, labels) = new_policy(SMALL, {motions: 1}, schedule(0)), samples(frames)

    def error(chunks):
        return np.abs(as_target(chunks) - labels.chunk)[:, 9:21, :12].mean()

    before = error(policy.ready("cpu").predict(situation)[0])
    steps = SftConfig(whole_body=Schedule(steps=100, batch=16, learning_rate=8e-3))
    train_whole_body(policy, {motions: 1}, steps, Session(tmp_path))
    chunks = policy.ready("cpu").predict(situation)[0]
    assert error(chunks) < 0.75 * before
    for chunk, committed, prefix in zip(chunks, situation.committed, situation.prefix, strict=True):
        np.testing.assert_array_equal(chunk[: 1 + prefix], committed[: 1 + prefix])
    # Nothing past the prefix may be read: in training, that is the label.
    hidden = np.where(
        (np.arange(10) <= situation.prefix[:, None])[..., None], situation.committed, situation.committed[:, :1]
    )
    save_policy(policy, tmp_path / "policy")
    np.testing.assert_allclose(
        load_policy(tmp_path / "policy").predict(situation._replace(committed=hidden))[0], chunks, atol=1e-5
    )
    with pytest.raises(InputError, match="limit is 400"):
        policy.predict(situation._replace(instructions=["go left, " * 500] * len(frames)))


def test_a_killed_run_ends_with_the_same_weights(motions, tmp_path):
    def train(name, progress=lambda steps: None):
        torch.manual_seed(0)
        policy = new_policy(SMALL, {motions: 1}, schedule(0))
        train_whole_body(policy, {motions: 1}, schedule(5), replace(Session(tmp_path / name), progress=progress))
        return policy.model.state_dict()

    def kill(steps):
        if steps == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("killed", kill)
    torch.testing.assert_close(train("killed"), train("whole"), rtol=0, atol=0)


@pytest.fixture
def quiz(tmp_path):
    Image.new("L", (50, 40), 90).save(tmp_path / "grå dörr.png")
    entries = [{"frames": ["grå dörr.png"] * count, "question": "How many doors?", "answer": count} for count in (1, 9)]
    path = tmp_path / "quiz.jsonl"
    path.write_text("\r\n\r\n".join(json.dumps(entry, ensure_ascii=False) for entry in entries), "utf-8-sig")
    return path


@pytest.mark.parametrize("rank", [0, 4])
def test_one_step_trains_qwen_and_the_expert_together_with_the_users_questions(
    motions, frames, tiny_qwen_vl, quiz, tmp_path, rank
):
    config = SMALL.model_copy(update=tiny_qwen_vl | {"history": History(budget=12, grids=((4, 2), (2, 1)))})
    sft = SftConfig(whole_body=Schedule(steps=1, batch=4, learning_rate=1e-2, lora_rank=rank), questions=str(quiz))
    policy = new_policy(config, {motions: 1}, sft)
    before = {name: tensor.clone() for name, tensor in policy.model.state_dict().items()}
    (row,) = train_whole_body(policy, {motions: 1}, sft, Session(tmp_path))
    assert row["loss"] == pytest.approx(row["flow_loss"] + row["answer_loss"] + row["quiz_loss"], rel=1e-3)
    moved = [name for name, tensor in policy.model.state_dict().items() if (tensor - before[name]).abs().max() > 1e-4]
    assert all(
        any(part in name for name in moved) for part in ("visual.blocks", "language_model.layers", "expert.blocks")
    )
    save_policy(policy, tmp_path / "policy")
    situation = samples(frames, np.arange(3))[0]
    np.testing.assert_allclose(
        load_policy(tmp_path / "policy").predict(situation)[0], policy.ready("cpu").predict(situation)[0], atol=1e-5
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [('{"frames": ["a.png"], "question": "Q", "answer": "A"}', "no image"), ("[1", "line 4, is not a question")],
)
def test_a_wrong_question_is_named_by_its_line(quiz, line, message):
    quiz.write_bytes(quiz.read_bytes() + b"\n" + line.encode())
    with pytest.raises(InputError, match=message):
        read_quiz(quiz)
