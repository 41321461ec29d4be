"""One model for five tasks: its answers, its samples, its rewards and its optimiser."""

import copy

import numpy as np
import pytest
import torch

from wayforge.contracts.errors import InputError
from wayforge.contracts.language import PLANAR_TASKS, steps_of
from wayforge.contracts.policy import Decision, EpisodeState, Observation
from wayforge.data.noise import Noise, PointNoise
from wayforge.data.reader import Frames
from wayforge.data.schema import Description
from wayforge.data.task_samples import samples_of
from wayforge.models.acceleration import export_graphs, made_up
from wayforge.models.checkpoint import load_policy, save_policy
from wayforge.models.slow_fast.answers import Answers
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.render.renderer import rig_views
from wayforge.rollout.labels import Sighting
from wayforge.tasks.site import open_site
from wayforge.training.config import RewardConfig, Schedule, SftConfig
from wayforge.training.drills import drill
from wayforge.training.muon import MuonAndAdam
from wayforge.training.rewards import task_reward
from wayforge.training.session import Session
from wayforge.training.sft import new_slow_fast, share_front_end, train_fast, train_slow
from wayforge_flows.config import load_config
from wayforge_flows.stage import execute
from wayforge_flows.stages.generate import Generate

STILL = PointNoise(angle=0, stretch=0, outliers=0)
EXACT = Noise(goal=0, slow_prior=STILL, fast_pixel=STILL, target=STILL, no_history=0, staleness=0, mirror=False)


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    workspace, small = tmp_path_factory.mktemp("tasks"), ["workers=1", "terms.step_limit=100"]
    execute(Generate(load_config("smoke", overrides=small)[0], workspace))
    return Frames(workspace / "dataset", Description.read(workspace / "dataset").files_of("train"))


@pytest.fixture
def policy(frames):
    torch.manual_seed(0)
    return new_slow_fast(SlowFastConfig(speaks=True, wide=True, history=()), frames.description, [frames.folder])


def rows_of(frames, task):
    return np.flatnonzero(frames["task.kind"] == PLANAR_TASKS.index(task))


def sampled(frames, rows, policy, noise=EXACT):
    return samples_of(frames, rows, policy.config, noise, np.random.default_rng(0))


def test_each_tasks_label_is_spelt_and_parsed_back_and_only_two_tasks_have_words(frames, policy):
    (given, labels), tokenizer = sampled(frames, np.arange(len(frames)), policy).slow(), policy.slow.backbone.tokenizer
    spelt = [tokenizer.encode(own, add_special_tokens=False) for own in policy.slow.schema.spell(given.tasks, labels)]
    parsed = policy.slow.schema.parse(given.tasks, [[*own, tokenizer.eos_token_id] for own in spelt])
    np.testing.assert_allclose(parsed.pixel, labels.pixel, atol=0.011)
    np.testing.assert_allclose(parsed.target, labels.target, atol=0.011)
    assert all((ours == theirs).all() and theirs.any() for ours, theirs in zip(parsed[2:], labels[2:], strict=True))
    lengths = {(task, len(own)) for task, own in zip(given.tasks, spelt, strict=True) if task != "object"}
    assert lengths == {("point", 2), ("poi", 4), ("follow", 4), ("instruction", 5)}
    assert np.isnan(policy.slow.schema.parse(["poi"], [[*spelt[0][-2:], tokenizer.eos_token_id]]).pixel).all()


def told(policy, task, words="Go to the <image> sofa. Stop."):
    seen = made_up(policy, 0, np.random.default_rng(0))
    return Observation(0, seen.images, seen.odometry, seen.goal if task == "point" else np.full(2, np.nan), task, words)


def test_random_weights_answer_every_task_within_the_grammar_alone_as_in_a_batch(policy):
    seen = [told(policy.ready("cpu"), task) for task in PLANAR_TASKS]
    together = policy.reason(seen, [EpisodeState(0) for _ in seen])
    for one, decision in zip(seen, together, strict=True):
        (alone,) = policy.reason([one], [EpisodeState(0)])
        assert np.isfinite(decision.pixel).all() and (alone.pixel == decision.pixel).all()
        assert bool(decision.reasoning) == (one.task in ("instruction", "object"))
    for task, words, message in (("object", " ", "needs an instruction"), ("fly", "Up.", "does not take the task")):
        with pytest.raises(InputError, match=message):
            policy.reason([told(policy, task, words)], [EpisodeState(0)])


def test_words_in_a_script_that_the_model_never_saw_are_refused_and_an_accent_is_not(policy):
    for words in ("去找红色的沙发", "Иди к дивану 2", "اذهب إلى الأريكة"):
        with pytest.raises(InputError, match="script"):
            policy.reason([told(policy, "object", words)], [EpisodeState(0)])
    assert policy.reason([told(policy, "poi", "Go to the café.")], [EpisodeState(0)])
    assert steps_of("बाएँ मुड़ें। रुकें।") == ("बाएँ मुड़ें", "रुकें")


def test_the_robot_stays_where_it_is_when_its_shop_is_absent(policy):
    seen, state = told(policy.ready("cpu"), "poi"), EpisodeState(0)
    state.remember(Decision(seen, np.array([1, 0.5, 0.6]), absent=True))
    (chunk,) = policy.act([seen], [state])
    assert chunk.arrive.all() and not chunk.waypoints.any()


def test_a_routes_progress_is_in_training_what_it_is_on_a_robot(frames, policy, monkeypatch):
    """The robot's slow system gives the true answers, once a second."""
    for name in ("_LATE", "_EARLY"):
        monkeypatch.setattr(f"wayforge.data.task_samples.{name}", 0)
    routes = rows_of(frames, "instruction")
    longest = frames["episode_index"][routes[frames["task.step"][routes].argmax()]]
    rows = np.flatnonzero(frames["episode_index"] == longest)[::2]
    (trained, labels), state, live = sampled(frames, rows, policy).slow(), EpisodeState(0), []
    words = frames.instructions[frames["task_index"][rows[0]]]

    def answer(given, _):
        live.append(given)
        return Answers(*(own[len(live) - 1 : len(live)] for own in labels))

    monkeypatch.setattr(policy.slow, "answer", answer)
    for row in rows:
        views, pose = frames.images(np.array(row)), frames["observation.state"][row]
        state.remember(policy.reason([Observation(0, views, pose, np.zeros(2), "instruction", words)], [state])[0])
    assert [own.texts[0] for own in live] == trained.texts and state.decisions[-1].step >= 2
    assert f"Current: {steps_of(words)[state.decisions[-1].step]}" in state.decisions[-1].reasoning
    assert np.median(np.abs(np.concatenate([own.legs for own in live]) - trained.legs).max((1, 2))) < 0.5


def test_an_objects_three_channels_of_guidance_are_masked_independently(frames, policy):
    rows = rows_of(frames, "object")
    rows = np.resize(rows[frames["target.sighting"][rows] == Sighting.SEEN], 800)
    given, _ = sampled(frames, rows, policy, EXACT.model_copy(update={"no_pixel": 0.5})).fast(False)
    masks = np.isnan(given.pixel[:, 0]), np.isnan(given.goal[:, 0]), ["Plan" not in own for own in given.texts]
    np.testing.assert_allclose(np.bincount(np.array([1, 2, 4]) @ masks) / len(rows), 1 / 8, atol=0.04)


def test_shops_teach_the_fast_system_no_action_and_signs_are_never_mirrored(frames, policy):
    rows = rows_of(frames, "poi")[:20]
    given, labels = sampled(frames, rows, policy, Noise()).fast(False)
    losses = policy.fast(**policy.fast.encoder.prepare(given), **{k: torch.from_numpy(v) for k, v in labels.items()})
    assert losses["waypoint_loss"] == losses["arrival_loss"] == 0 < losses["naming_loss"]
    assert (given.images == frames.images(rows)).all()


def test_a_drill_asks_for_something_that_its_frame_shows_there(frames, policy):
    samples = sampled(frames, np.arange(len(frames)), policy)
    (given, answers), focus = samples.slow(), samples.focus()
    given, drilled = drill(samples, frozenset(policy.fast.naming.lexicon.tolist()), given, answers, focus)
    rows, hits = [row for row in np.flatnonzero(drilled) if given.tasks[row] == "object"], []
    for row in rows:
        site = open_site(frames.description.scenes[frames["scene_index"][row]], frames.description.body)
        view, u, _ = answers.target[row]
        instance = site.renderer.render(rig_views(frames.rig, frames["world.pose"][row : row + 1])).instance[int(view)]
        there = np.unique(instance[:, max(round(96 * u) - 4, 0) : round(96 * u) + 4])
        hits.append(any(site.scene.objects[own].name in given.texts[row] for own in there if own >= 0))
    assert len(rows) > 10 and np.mean(hits) > 0.9 and np.isnan(given.goal[drilled]).all()


def test_a_target_earns_more_the_nearer_it_is_and_a_false_absence_nothing(frames):
    points = np.array([(3.0, 0), (3, 0.5), (3, 2), (np.nan, np.nan), (3, 0)])
    pixels = frames.rig.pixels_of(np.nan_to_num(points)) + 0 * points[:, :1]
    labels = Answers.of(pixels)._replace(target=pixels[[0] * 5])
    said = labels._replace(target=pixels, absent=np.arange(5) == 4)
    earned = task_reward(["follow"] * 5, said, labels, frames.rig, RewardConfig())
    np.testing.assert_allclose(earned, [1, np.exp(-1), 0, -0.5, 0], atol=1e-3)


def test_both_systems_learn_by_muon_and_their_checkpoint_answers_the_same(frames, policy, tmp_path):
    schedule, data = Schedule(steps=15, batch=12, learning_rate=5e-3), {frames.folder: 1}
    config = SftConfig(fast=schedule, slow=schedule, muon=True)
    curves = [train_fast(policy, data, config, Session(tmp_path))]
    share_front_end(policy)
    curves.append(train_slow(policy, data, config, Session(tmp_path)))
    for curve, loss in zip(curves, ("naming_loss", "loss"), strict=True):
        assert sum(row[loss] for row in curve[-5:]) < sum(row[loss] for row in curve[:5])
    save_policy(policy, tmp_path / "policy")
    ours, loaded = (
        own.reason([told(policy, "object")], [EpisodeState(0)])[0]
        for own in (policy.ready("cpu"), load_policy(tmp_path / "policy"))
    )
    assert (ours.pixel == loaded.pixel).all() and ours.reasoning == loaded.reasoning
    assert {"see", "fast"} <= set(export_graphs(load_policy(tmp_path / "policy"), tmp_path / "graphs"))


def test_muon_takes_torchs_steps():
    torch.manual_seed(0)
    ours = torch.nn.Linear(12, 20)
    theirs, start = copy.deepcopy(ours), ours.weight.detach().clone()
    optimisers = (
        MuonAndAdam(ours, 0.01, 0.1, (torch.nn.Linear,)),
        torch.optim.Muon([theirs.weight], 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([theirs.bias], 0.01, (0.9, 0.98), weight_decay=0.1),
    )
    for _ in range(5):
        for own, twin in zip(ours.parameters(), theirs.parameters(), strict=True):
            own.grad = twin.grad = torch.randn_like(own)
        for optimiser in optimisers:
            optimiser.step()
    assert (ours.weight - theirs.weight).norm() < 0.05 * (theirs.weight - start).norm()
    torch.testing.assert_close(ours.bias, theirs.bias)
