"""The evaluator's conventions are restated here from its source, since it is no dependency."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.policy import ActionChunk, Decision
from wayforge.contracts.robot import Body
from wayforge.evaluation.abot.agent import Agent
from wayforge.evaluation.abot.cameras import Resampler
from wayforge.evaluation.abot.export import export_episodes
from wayforge.evaluation.abot.renderer import SceneRenderer
from wayforge.evaluation.baselines import Straight
from wayforge.evaluation.benchmark import draw_episodes
from wayforge.tasks.site import open_site
from wayforge.tasks.task import Episode
from wayforge.world.extrusion import extrude
from wayforge.world.scene import Shop, save_scene
from wayforge.world.walkability import OCCUPIED, PROHIBITED, Walkability

HOME, NAME = "home:2", "000_home-2"
SHOWN = 54  # of the default rig's rows: 12 above the horizon, and 320 / 7.5 below


@pytest.fixture(scope="module")
def episodes():
    return draw_episodes([HOME], 3, 0, Body())


@pytest.fixture(scope="module")
def exported(episodes, tmp_path_factory):
    export_episodes(episodes, Body(), folder := tmp_path_factory.mktemp("abot"))
    return folder


@pytest.fixture(scope="module")
def look(exported):
    renderer = SceneRenderer(exported, 1)

    def at(x, y, yaw, height=0.65, **options):
        cos, sin = np.cos(yaw), np.sin(yaw)
        pose = np.array([[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, height], [0, 0, 0, 1]])
        return dict(zip(("left", "right", "front"), renderer.render_at_pose(pose, NAME, **options), strict=True))

    return at


def walk(agent, start, goal, look=None, steps=100, **told):
    """The poses up to the agent's own stop."""
    agent.reset()
    poses = [np.array(start, float)]
    for _ in range(steps):
        x, y, yaw = poses[-1]
        front, left = np.array([np.cos(yaw), np.sin(yaw)]), np.array([-np.sin(yaw), np.cos(yaw)])
        target = np.subtract(goal, (x, y)) @ np.transpose([front, left])
        images = look(x, y, yaw) if look else {}
        answer = agent.predict(
            SimpleNamespace(images=images, position=np.array([x, y, 0.65]), heading=yaw, target_position=target, **told)
        )
        ((rightward, forward),), ((cos, sin),) = answer.waypoint, answer.directions
        poses.append(np.array([*((x, y) + forward * front - rightward * left), yaw + np.arctan2(sin, cos)]))
        if answer.arrive:
            break
    return np.array(poses)


class Spy:
    rig = None

    def __init__(self, arrive=(False,) * 5):
        self.seen, self.known, self.arrive = [], [], np.array(arrive)

    def reason(self, observations, states):
        return [Decision(seen, np.zeros(3)) for seen in observations]

    def act(self, observations, states):
        self.seen += observations
        self.known.append(states[0].decisions[-1].reference.time)
        return [ActionChunk(0, np.zeros(3), np.arange(1, 6)[:, None] * [0.1, 0, 0], self.arrive)]


def test_a_policy_that_walks_straight_reaches_a_goal_to_its_left_within_its_speed_limits():
    poses = walk(Agent(Straight()), (3, 4, 0.5), (1, 7))
    assert poses[-1, :2] == pytest.approx((1, 7))
    assert poses[3, 2] == pytest.approx(np.arctan2(3, -2))
    assert np.linalg.norm(np.diff(poses[:, :2], axis=0), axis=1).max() == pytest.approx(0.5)
    assert np.diff(poses[:, 2]).max() == pytest.approx(1.2)


def test_a_poi_is_asked_for_by_name_and_its_leaked_position_is_withheld():
    agent = Agent(spy := Spy())
    walk(agent, (3, 4, 1), (9, 9), steps=1)
    walk(agent, (5, 6, 2), (9, 9), steps=2, poi_name="CAFE")
    assert [(seen.task, seen.instruction) for seen in spy.seen] == [("point", ""), *[("poi", "Go to CAFE.")] * 2]
    assert np.isnan([seen.goal for seen in spy.seen[1:]]).all()
    assert np.array([seen.odometry for seen in spy.seen[1:]]) == pytest.approx(np.array([(0, 0, 0), (0.2, 0, 0)]))


@pytest.mark.parametrize(
    ("stride", "known"), [(1, [0, 0, 0, 0, 0, 1]), (2, [0, 0, 0, 1, 1, 2]), (4, [0, 0, 1, 2, 3, 4])]
)
def test_the_slow_system_runs_each_second_and_is_heard_a_step_later(stride, known):
    poses = walk(Agent(spy := Spy(), stride), (0, 0, 0), (9, 9), steps=6)
    assert spy.known == known
    assert poses[-1, 0] == pytest.approx(0.6 * stride)


@pytest.mark.parametrize(("first", "end"), [(0, 0.1), (1, 0.2), (2, 0.6)])
def test_it_stops_only_at_an_arrival_within_its_stride(first, end):
    assert walk(Agent(Spy(np.arange(5) >= first)), (0, 0, 0), (9, 9), steps=3)[-1, 0] == pytest.approx(end)


@pytest.mark.parametrize(
    "rig", [Rig(), Rig((Camera("a", 0.8, 0.2, fov=1.5, centre_row=0.5), Camera("b", -1.2, fov=1.0)), 128, 80)]
)
def test_resampled_views_are_those_that_the_rig_would_have_taken(look, episodes, rig):
    start = episodes[0].start
    expected = open_site(HOME, Body()).look(rig, np.array([start, np.add(start, (0, 0, 0.05))])).astype(int)
    same, turned = np.abs(Resampler(rig)(look(*start)) - expected)[:, :, :SHOWN].mean((1, 2, 3, 4))
    assert same < 3
    assert same < turned / 2


def test_views_follow_the_height_of_the_pose_and_can_be_saved(look, episodes, tmp_path):
    rig = Rig((Camera("front", elevation=0.3),))
    with pytest.warns(UserWarning, match="extrinsic_height=0.3"):
        low = Resampler(rig)(look(*episodes[0].start, 0.3, save_dir=str(tmp_path), image_id=7))
    expected = open_site(HOME, Body()).look(rig, np.array([episodes[0].start]))[0].astype(int)
    assert np.abs(low - expected)[:, :SHOWN].mean() < 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["7_front.jpg", "7_left.jpg", "7_right.jpg"]


def test_cameras_images_and_checkpoints_that_cannot_work_are_refused(references):
    with pytest.raises(InputError, match="camera rear"):
        Resampler(Rig((Camera("rear", np.pi, fov=1.2),)))
    with pytest.warns(UserWarning, match="repeats their edge"):
        Resampler(Rig((Camera("down", pitch=0.2),)))
    with pytest.raises(InputError, match="720 x 640"):
        Resampler(Rig())({"front": Image.new("RGB", (64, 64))})
    with pytest.raises(InputError, match="whole-body"):
        Agent(references["humanoid"])
    with pytest.raises(InputError, match="stride"):
        Agent(Straight(), 6)


def test_the_reference_policy_stops_at_its_goal_through_the_evaluators_cameras(references, look, episodes):
    episode = min(episodes, key=lambda own: own.geodesic)
    poses = walk(Agent(references["laptop"]), episode.start, episode.goal, look)
    assert len(poses) < 100
    assert np.linalg.norm(poses[-1, :2] - episode.goal) < 0.5


def test_each_trajectory_starts_at_the_start_and_is_as_long_as_the_geodesic(exported, episodes):
    for number, episode in enumerate(episodes):
        stored = json.loads((exported / f"annotations/{NAME}/traj_{number}.json").read_text())["trajectory"]
        poses = np.array([(point["x"], point["y"], point["yaw"]) for point in stored])
        assert [*poses[0], *poses[-1, :2]] == pytest.approx([*episode.start, *episode.goal])
        assert np.linalg.norm(np.diff(poses[:, :2], axis=0), axis=1).sum() == pytest.approx(episode.geodesic)


def test_a_turned_map_and_a_shop_are_written_as_the_evaluator_reads_them(tmp_path):
    """The map spans x from 4 to 10 and y from 20 to 28."""
    cells = np.zeros((60, 80), np.uint8)
    cells[:10, :20], cells[50:, :10] = OCCUPIED, PROHIBITED
    scene = extrude("yard", Walkability(cells, 0.1, np.array([10, 20, np.pi / 2])))
    save_scene(replace(scene, shops=[Shop("CAFE", (6, 28, 8, 28), 0)]), tmp_path / "yard")
    episode = Episode(str(tmp_path / "yard"), (7, 21, 0), (7, 27), 6, 0, "poi", facts={"shop": 0})
    export_episodes([episode], Body(), tmp_path / "out")

    stored = json.loads((tmp_path / "out/annotations/000_yard/traj_0.json").read_text())
    assert stored["label"]["extend"]["goal_label"] == "CAFE"
    assert (stored["trajectory"][-1]["x"], stored["trajectory"][-1]["y"]) == (7, 28)
    folder = tmp_path / "out/occmaps/000_yard/map"
    meta = dict(re.findall(r"(.+): \(?([^)\n]+)", (folder / "occ_map_meta.txt").read_text()))
    numbers = [np.array(meta[key].split(","), float) for key in ("Top Left", "Bottom Right", "Image size in pixels")]
    assert np.ravel(numbers) == pytest.approx([10, 20, 4, 28, 60, 80])
    free = np.asarray(Image.open(folder / "occ_map.png")) >= 128
    probes = {(9.05, 21.95): False, (8.95, 21.95): True, (9.05, 22.05): True, (4.5, 20.5): False, (9.5, 27.5): True}
    assert [free[int((y - 20) / 0.1), int((10 - x) / 0.1)] for x, y in probes] == list(probes.values())
    assert np.array_equal(Image.open(folder / "occ_map_height.tiff"), np.zeros((80, 60)))


def test_a_refused_export_changes_nothing(exported, episodes, tmp_path):
    before = sorted(exported.rglob("*"))
    with pytest.raises(InputError, match="exists"):
        export_episodes(episodes[:1], Body(), exported)
    with pytest.raises(InputError, match="cannot judge poi/absent"):
        export_episodes([replace(episodes[0], case="poi/absent")], Body(), tmp_path / "out")
    with pytest.raises(InputError, match="--radius"):
        export_episodes(episodes, Body(radius=1), tmp_path / "out")
    assert sorted(exported.rglob("*")) == before
    assert not any(tmp_path.iterdir())
