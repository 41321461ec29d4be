import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.policy import ActionChunk, Decision
from wayforge.contracts.robot import Body
from wayforge.evaluation.baselines import Blind, ShuffledImages, Straight
from wayforge.evaluation.benchmark import draw_episodes, load_episodes
from wayforge.evaluation.evaluator import run_episodes
from wayforge.evaluation.metrics import summarise, wilson
from wayforge.robots.odometry import OdometryNoise
from wayforge.robots.planar import PlanarRobot
from wayforge.rollout.terms import Terms
from wayforge.tasks.splits import SceneSet
from wayforge.tasks.task import Episode
from wayforge.world.extrusion import extrude
from wayforge.world.scene import save_scene
from wayforge.world.walkability import Walkability


@pytest.fixture
def hall(tmp_path):
    """An episode 4 m straight down a hall, with a post one cell wide farther on."""
    cells = np.zeros((100, 200), np.uint8)
    cells[50, 160] = 2
    save_scene(extrude("hall", Walkability(cells, 0.05, np.zeros(3))), tmp_path)
    return Episode(str(tmp_path), (1.0, 2.5, 1.0), (5.0, 2.5), 4.0, 0)


def run(policy, *episodes, **terms):
    return run_episodes(policy, episodes, Body(), Terms(**terms))


def test_the_expert_arrives_where_a_straight_line_does_not():
    episodes = draw_episodes(SceneSet(generated=20).sources("validation", 9), 60, 0, Body())
    assert summarise(run("expert", *episodes))["sr"] == 1
    assert summarise(run(Straight(), *episodes))["sr"] <= 0.15


def test_metrics_of_a_known_walk(hall):
    clear, blocked = run(Straight(), replace(hall, geodesic=3.0), replace(hall, goal=(9.0, 2.5)))
    assert (clear["outcome"], blocked["outcome"]) == ("success", "contact")
    assert clear["spl"] == pytest.approx(3 / 4, abs=0.02)
    assert blocked["ne"] == pytest.approx(1.25, abs=0.1)


def test_standing_on_the_goal_is_no_success_without_a_stop(hall):
    class NeverStops(Straight):
        def act(self, observations, states):
            return [replace(chunk, arrive=np.array([False])) for chunk in super().act(observations, states)]

    (record,) = run(NeverStops(), hall, step_limit=40)
    assert (record["outcome"], record["osr"], record["sr"]) == ("timeout", True, False)


def test_an_exception_fails_its_own_episode_alone(hall):
    class Brittle(Straight):
        def act(self, observations, states):
            if any(state.seed == 1 for state in states):
                raise RuntimeError("oops")
            return super().act(observations, states)

    assert [record["error"] or record["outcome"] for record in run(Brittle(), hall, replace(hall, seed=1))] == [
        "success",
        "RuntimeError: oops",
    ]


def test_a_fast_robot_cannot_jump_a_thin_wall():
    cells = np.zeros((40, 200), np.uint8)
    cells[:, 60] = 2
    robot = PlanarRobot(
        Body(max_speed=20), Walkability(cells, 0.05, np.zeros(3)), np.array([1.0, 1, 0]), OdometryNoise(), 0
    )
    robot.move(np.array([5.0, 0, 0]))
    assert robot.contact


class Spy:
    rig = Rig()

    def __init__(self):
        self.reasoned, self.acted = [], []

    def reason(self, observations, states):
        self.reasoned += observations
        return [Decision(seen, np.array([1, 0.5, 0.5])) for seen in observations]

    def act(self, observations, states):
        self.acted += [
            (seen, state.decisions[-1].reference.time) for seen, state in zip(observations, states, strict=True)
        ]
        return [
            ActionChunk(seen.time, seen.odometry, np.array([[0, 0, 0.1]]), np.array([False])) for seen in observations
        ]


def test_decisions_arrive_late_and_the_policy_never_sees_the_world_frame(hall):
    run(spy := Spy(), hall, step_limit=8, reason_latency=2)
    assert [decided for _, decided in spy.acted] == [0, 0, 0, 0, 0, 0, 1, 1]
    assert not spy.acted[0][0].odometry.any()
    np.testing.assert_allclose(spy.acted[0][0].goal, [4 * np.cos(1), -4 * np.sin(1)])


def test_shuffling_misleads_the_slow_system_only(hall):
    run(ShuffledImages(spy := Spy()), hall, replace(hall, start=(3, 1, -2), seed=1), step_limit=1)
    np.testing.assert_array_equal([seen.images for seen in spy.reasoned], [seen.images for seen, _ in spy.acted[::-1]])


def test_the_blind_control_misleads_both_systems(hall):
    episodes = hall, replace(hall, start=(3, 1, -2), seed=1)
    run(truth := Spy(), *episodes, step_limit=1)
    run(Blind(spy := Spy()), *episodes, step_limit=1)
    others = [seen.images for seen in truth.reasoned[::-1]]
    np.testing.assert_array_equal([seen.images for seen in spy.reasoned], others)
    np.testing.assert_array_equal([seen.images for seen, _ in spy.acted], others)


@pytest.mark.parametrize(("hits", "count"), [(0, 10), (264, 300), (5, 5)])
def test_intervals_are_wilsons(hits, count):
    assert wilson(hits, count) == pytest.approx(tuple(binomtest(hits, count).proportion_ci(method="wilson")), abs=1e-6)


def test_frozen_episodes_replay_exactly_and_notice_a_changed_scene(tmp_path, cli):
    file, common = (
        tmp_path / "episodes.json",
        ("evaluate", "--policy", "wayforge.evaluation.baselines:Straight", "--json"),
    )
    drawn = json.loads(cli(*common, "--episodes", 4, "--seed", 3, "--save-episodes", file).stdout)
    assert json.loads(cli(*common, "--episode-file", file).stdout)["per_episode"] == drawn["per_episode"]
    stored = json.loads(file.read_text())
    file.write_text(json.dumps(stored | {"episodes": [stored["episodes"][0] | {"case": "follow"}]}))
    with pytest.raises(InputError, match=r"episode 0 has the case 'follow'.*point/outdoors"):
        load_episodes(file)
    file.write_text(json.dumps(stored | {"scenes": dict.fromkeys(stored["scenes"], "other")}))
    with pytest.raises(InputError, match="no longer"):
        load_episodes(file)
