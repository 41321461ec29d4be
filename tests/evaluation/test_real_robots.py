"""Lag, disturbances, regions and new cameras in the closed loop."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.follower import Follower, Velocity
from wayforge.contracts.policy import ActionChunk
from wayforge.contracts.robot import Body
from wayforge.data.validation import validate_tables
from wayforge.evaluation.baselines import Straight
from wayforge.evaluation.benchmark import draw_episodes
from wayforge.evaluation.evaluator import run_episodes
from wayforge.evaluation.robustness import UNDISTURBED, stressed
from wayforge.models.acceleration import rehearse
from wayforge.models.checkpoint import load_policy
from wayforge.models.slow_fast.refitting import refitted
from wayforge.robots.odometry import OdometryNoise
from wayforge.robots.planar import TICK, PlanarRobot
from wayforge.robots.profile import read_profile
from wayforge.rollout.demonstration import demonstrate
from wayforge.rollout.terms import Terms, Variation
from wayforge.tasks.episodes import sample_episodes
from wayforge.tasks.site import Site
from wayforge.tasks.splits import SPLITS
from wayforge.world.walkability import Walkability
from wayforge_flows.config import load_config, preset_names
from wayforge_flows.stages.register import objection_from_logs

ROBOTS = "quadruped", "wheeled", "g1"


@pytest.mark.parametrize("name", ROBOTS)
def test_no_plan_makes_the_follower_pass_a_limit(name):
    body, rng = read_profile(name).body, np.random.default_rng(0)
    follower, commands = Follower(body), [Velocity()]
    for tick in range(600):
        if tick % 20 == 0:
            steps = rng.normal(0, 1, (rng.integers(1, 6), 3)) * rng.choice([0, 0.1, 1], 3)
            chunk = ActionChunk(tick / 50, rng.normal(0, 0.1, 3), steps.cumsum(0), np.zeros(len(steps), bool))
        commands.append(follower.command(chunk, rng.normal(0, 0.1, 3), tick / 50 - 0.05, tick / 50))
    (forward, left, turn), changes = np.abs(commands).T, 50 * np.diff(commands[1:], axis=0)
    used = np.hypot(forward, left), left, turn, np.hypot(*changes.T[:2]), np.abs(changes[:, 2])
    limits = body.max_speed, body.max_side_speed, body.max_turn_rate, body.acceleration, body.turn_acceleration
    assert all(0.3 * limit <= own.max() <= limit + 1e-9 for own, limit in zip(used, limits, strict=True))


def test_the_simulated_base_trails_its_commands_by_its_lag():
    grid = Walkability(np.zeros((99, 99), np.uint8), 0.1, np.zeros(3))
    robot = PlanarRobot(Body(lag=0.3, max_side_speed=0), grid, np.array([1.0, 5, 0]), OdometryNoise(), 0)
    for _ in range(round(4 / TICK)):
        robot.drive(Velocity(1, 0.5, 0))
    np.testing.assert_allclose(robot.pose, (1 + 4 - 0.3, 5, 0), atol=1e-3)


@pytest.mark.parametrize("name", ROBOTS)
def test_the_expert_arrives_through_the_follower(name):
    body = read_profile(name).body
    episodes = draw_episodes(["home:2", "office:5"], 8, 0, body)
    real, ideal = (run_episodes("expert", episodes, body, Terms(ideal=ideal)) for ideal in (False, True))
    assert all(record["sr"] for record in real)
    assert sum(record["steps"] for record in real) > sum(record["steps"] for record in ideal)


def test_each_disturbance_reaches_what_the_policy_senses_and_is_beyond_every_presets_training():
    class Watcher(Straight):
        rig = Rig((Camera("front"),))

        def act(self, observations, states):
            self.seen = observations[0]
            return [ActionChunk(self.seen.time, self.seen.odometry, np.array([[0.01, 0, 0.2]]), np.array([False]))]

    episodes, seen, variants = draw_episodes(["home:2"], 1, 0, Body()), {}, stressed(Terms(step_limit=4))
    for name, terms in variants.items():
        run_episodes(watcher := Watcher(), episodes, Body(), terms)
        seen[name] = watcher.seen
    plain = seen.pop(UNDISTURBED)
    for name, own in seen.items():
        assert (
            (own.odometry != plain.odometry).any()
            if "odometry" in name
            else np.abs(own.images - 1.0 * plain.images).mean() > 1
        )
    weakest = {
        kind: min(filter(None, (getattr(own.disturbance, kind) for own in variants.values())))
        for kind in ("blur", "grain", "mounting", "latency")
    }
    for config in (load_config(name)[0] for name in preset_names()):
        noise, variation = config.sft.noise, config.generate.variation
        assert np.less(
            (noise.blur, noise.grain, variation.mount_angle, variation.latency), list(weakest.values())
        ).all()


def test_training_pictures_can_be_late_while_the_labels_are_not():
    site, rig = Site("home:2", Body()), Rig((Camera("front"),))
    (episode,) = sample_episodes(site, range(1), 0)
    prompt, late = (demonstrate(site, episode, rig, Terms(), Variation(latency=latency)) for latency in (0, 0.5))
    assert (prompt.columns["action"] == late.columns["action"]).all()
    assert (prompt.images[0] == late.images[0]).all() and (prompt.images[3] != late.images[3]).any()


def test_the_regions_of_a_site_never_meet():
    sites = {split: Site(f"office:3#{split}", Body()) for split in SPLITS}
    for split, site in sites.items():
        places = np.array([[own.start[:2], own.goal] for own in sample_episodes(site, range(6), 0)]).reshape(-1, 2)
        assert [other for other in SPLITS if sites[other].holds(places).any()] == [split]
    scenes = load_config(overrides=["scenes.site=/lab"])[0].scenes
    assert [getattr(scenes, split).sources(split, 0)[-1] for split in SPLITS] == [f"/lab#{split}" for split in SPLITS]
    assert len(scenes.validation.sources("validation", 0)) == 1


def test_a_whole_site_cannot_train_beside_its_test_region(tmp_path):
    def failures(trained):
        rows = [(trained, "train", trained, []), ("lab#test", "test", "lab#test", [])]
        return validate_tables(
            {"scenes": pd.DataFrame(rows, columns=["name", "split", "fingerprint", "episodes"])}, tmp_path
        )

    assert not failures("lab#train") and "two splits" in failures("lab")[0]


def test_a_policy_is_carried_over_to_other_cameras(references):
    old = load_policy(references["laptop"])
    renamed = replace(old.rig, cameras=tuple(replace(own, name=own.name.upper()) for own in old.rig.cameras))
    same = refitted(old, references["laptop"], renamed, old.body).ready("cpu")
    for name in ("slow", "fast"):
        np.testing.assert_allclose(*(rehearse(own, 2)[name][-1][1][0] for own in (old, same)), atol=1e-5)
    other = refitted(old, references["laptop"], Rig((Camera("eye", pitch=0.3),), 128, 96), old.body).ready("cpu")
    assert np.isfinite(rehearse(other, 2)["fast"][-1][1][0]).all()


def test_recordings_gate_by_a_limit_and_by_the_champion():
    assert not objection_from_logs(0.2, 0.25, 0.195) and not objection_from_logs(0.2, None, None)
    assert "max_waypoint_error" in objection_from_logs(0.2, 0.1, None) and objection_from_logs(np.nan, None, None)
    assert "champion" in objection_from_logs(0.2, None, 0.15)
