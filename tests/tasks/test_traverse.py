import re

import numpy as np
import pytest
from shapely import LineString, Point, affinity, box

from wayforge.contracts.motion import MotionChunk
from wayforge.evaluation.benchmark import draw_episodes
from wayforge.evaluation.traversals import run_traversals
from wayforge.robots.g1.config import Humanoid
from wayforge.rollout.terms import Terms
from wayforge.tasks.course import Course
from wayforge.tasks.site import open_site
from wayforge.tasks.splits import SceneSet
from wayforge.tasks.traverse import BODY, sample_traversals
from wayforge.tasks.traverse_words import describe, reworded
from wayforge.world.procedural.obstacles import Obstacle
from wayforge.world.walkability import OCCUPIED, PROHIBITED, WALKABLE

KINEMATIC = Humanoid(physics=False)


@pytest.fixture(scope="module")
def episodes():
    return draw_episodes(SceneSet(generated=30).sources("validation", 5), 90, 0, BODY, case="traverse")


def outline(obstacle):
    x, y, yaw = obstacle.pose
    upright = box(x - obstacle.depth / 2, y - obstacle.right, x + obstacle.depth / 2, y + obstacle.left)
    return affinity.rotate(upright, yaw, (x, y), use_radians=True)


def test_obstacles_lie_across_their_own_route_and_clear_of_its_ends_and_of_others(episodes):
    assert any(len(episode.own) < len(episode.obstacles) for episode in episodes)
    for episode in episodes:
        route = LineString(episode.route)
        for number, obstacle in enumerate(episode.obstacles):
            if number not in episode.own:
                assert route.distance(outline(obstacle)) > 0.55
                continue
            at = route.project(Point(obstacle.pose[:2]))
            dx, dy = np.subtract(route.interpolate(at + 0.1).coords[0], route.interpolate(at - 0.1).coords[0])
            assert route.intersects(outline(obstacle)) and 1.3 < at < route.length - 1.3
            assert np.cos(np.arctan2(dy, dx) - obstacle.pose[2]) > 0.85
            assert obstacle.name in episode.instruction


def test_the_kinds_come_in_the_papers_shares(episodes):
    kinds = [kind for episode in episodes for kind in episode.kinds]
    shares = [kinds.count(kind) / len(kinds) for kind in ("stride", "sidle", "squat")]
    np.testing.assert_allclose(shares, (0.44, 0.15, 0.41), atol=0.1)


def test_an_episode_does_not_depend_on_which_others_are_drawn(episodes):
    assert sample_traversals(open_site(episodes[4].scene, BODY), range(4, 5), 0) == episodes[4:5]


def test_obstacles_are_written_into_the_maps_and_the_scene(hall_with):
    course = hall_with(
        Obstacle("pipe", (2, 1.5, 0), 0.1, 0.1, 1, 1, 0), Obstacle("crates", (5, 1.5, 0), 0.44, 0.4, 1.5, 1.5, 0)
    ).course
    assert course.grid.cells[[30, 30, 40], [40, 100, 100]].tolist() == [PROHIBITED, WALKABLE, OCCUPIED]
    assert course.scene.walkability(0.8).clearance(np.array([(2, 1.5)]))[0] == 0
    assert [item.name for item in course.scene.objects] == ["pipe", "crates"]


def test_an_instruction_gives_turns_and_behaviours_in_order(hall_with):
    around = hall_with(
        Obstacle("duct", (5, 1.5, 0), 1.1, 0.2, 1, 1, 0), Obstacle("pipe", (3, 1.5, 0), 0.1, 0.1, 1, 1, 0), end=8
    )
    course = Course(around.course.site, around.episode.obstacles)
    text = describe(course, (1, 0), around.route, np.pi / 2, np.random.default_rng(0))
    order = [
        text.index(words)
        for words in ("right", f"over the {course.colours[1]} pipe", f"under the {course.colours[0]} duct")
    ]
    assert order == sorted(order) and "left" not in text


class Glide:
    """Slides straight ahead at 1 m/s for some seconds."""

    rig = Humanoid().rig

    def __init__(self, seconds):
        self.seconds, self.seen = seconds, []

    def act(self, observations, states):
        self.seen += observations
        return [
            MotionChunk(seen.state + np.arange(16)[:, None] / 30 * np.eye(36)[0], seen.time + 0.5 >= self.seconds)
            for seen in observations
        ]


def test_the_metrics_of_known_motions(hall_with):
    episode = hall_with(Obstacle("curtain", (4, 1.5, 0), 1.1, 0.02, 1, 1, 0), end=8).episode
    short, near, past = (run_traversals(Glide(seconds), [episode], KINEMATIC, Terms())[0] for seconds in (2, 5, 8.5))
    assert (short["outcome"], short["osr"], short["cr"], short["spl"]) == ("stopped short", False, False, 0)
    assert (near["sr"], near["sr_1m"], near["cr"], near["untouched"]) == (True, False, True, False)
    assert near["touches"][0]["name"] == "curtain"
    np.testing.assert_allclose([short["ne"], near["ne"], near["spl"], past["spl"]], [5, 2, 1, 7 / 8.5], atol=0.15)


def test_a_policy_sees_its_cameras_and_odometry_and_never_the_world_frame(hall_with):
    run_traversals(policy := Glide(0.5), [hall_with(yaw=2.0).episode], KINEMATIC, Terms())
    (seen,) = policy.seen
    assert seen.images.shape == (2, 96, 128, 3) and seen.instruction == "Walk."
    np.testing.assert_allclose(seen.state[[0, 1, 6]], 0, atol=1e-6)


def test_a_chunk_that_is_not_finite_fails_its_episode(hall_with):
    class Broken(Glide):
        def act(self, observations, states):
            return [MotionChunk(np.full((3, 36), np.nan))]

    assert run_traversals(Broken(1), [hall_with().episode], KINEMATIC, Terms())[0]["outcome"] == "error"


def test_plain_routes_have_no_obstacles(episodes):
    plain = sample_traversals(open_site(episodes[0].scene, BODY), range(3), 0, plain=1)
    assert [episode.obstacles for episode in plain] == [()] * 3
    assert not Course(open_site(plain[0].scene, BODY), ()).boxes.size


def test_rewording_keeps_the_turns_and_distances_and_a_mirror_swaps_the_sides(episodes):
    def gist(text):
        return re.findall(r"\b(?:left|right|\d+)\b", text)

    rng, swap = np.random.default_rng(0), {"left": "right", "right": "left"}
    for episode in episodes:
        assert gist(reworded(episode.instruction, False, rng)) == gist(episode.instruction)
        assert gist(reworded(episode.instruction, True, rng)) == [
            swap.get(one, one) for one in gist(episode.instruction)
        ]
    assert sum(reworded(episode.instruction, False, rng) == episode.instruction for episode in episodes) <= 1
    assert reworded("Pass the bright lamp on its left", True, rng) == "Pass the bright lamp on its right"
