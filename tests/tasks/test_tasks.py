"""The streets' rules, and the four tasks that are given in words."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import to_world
from wayforge.contracts.language import mirrored, steps_of
from wayforge.contracts.robot import Body
from wayforge.evaluation.baselines import Straight, told_otherwise
from wayforge.evaluation.benchmark import draw_episodes
from wayforge.evaluation.evaluator import run_episodes
from wayforge.render.renderer import rig_views
from wayforge.rollout.terms import Terms
from wayforge.tasks.cases import CASES, task_class
from wayforge.tasks.episodes import mixed_episodes, sample_episodes
from wayforge.tasks.instruction import ndtw
from wayforge.tasks.site import Site, open_site
from wayforge.tasks.task import Ending, Episode
from wayforge.world.extrusion import extrude
from wayforge.world.procedural.signs import TAUGHT, UNTAUGHT, _painted
from wayforge.world.scene import Crosswalk, Named, save_scene
from wayforge.world.walkability import OCCUPIED, PROHIBITED, Walkability

BODY = Body(max_speed=1.5, indoor_speed=1.0)


def drawn(case, count):
    return draw_episodes([f"{CASES[case].kinds[0]}:{seed}" for seed in (11, 12)], count, 0, BODY, case=case)


def hall(folder, cells=None, **parts):
    """10 m by 5 m."""
    cells = np.zeros((100, 200), np.uint8) if cells is None else cells
    save_scene(replace(extrude("hall", Walkability(cells, 0.05, np.zeros(3))), **parts), folder)
    return Site(str(folder), BODY)


def run(policy, episode):
    return run_episodes(policy, [episode], BODY, Terms())[0]


@pytest.mark.parametrize("case", CASES)
def test_the_expert_succeeds_in_every_case(case):
    assert [own["outcome"] for own in run_episodes("expert", drawn(case, 2), BODY, Terms())] == ["success"] * 2


def test_a_lawn_stops_nothing_but_costs_a_violation_for_every_two_metres(tmp_path):
    cells = np.zeros((100, 200), np.uint8)
    cells[:70, 50:150] = PROHIBITED
    episode = Episode(hall(tmp_path, cells, outdoors=True).source, (1.0, 1.0, 0.0), (9.0, 1.0), 10.0, 0)
    across, around = run(Straight(), episode), run("expert", episode)
    assert (across["outcome"], across["violations"], across["cr"]) == ("violations", 3, False)
    assert (around["outcome"], around["violations"]) == ("success", 0)


def test_the_expert_waits_for_green_and_to_cross_on_red_is_a_violation(tmp_path):
    """The signal has just turned red, and stays so for 6 s."""
    site = hall(tmp_path, outdoors=True, crosswalks=[Crosswalk((5, 0, 7, 5), ((7.2, 0.2, 2),), 12 / 18)])
    episode = Episode(site.source, (1.0, 2.5, 0.0), (9.0, 2.5), 8.0, 0)
    waited = run("expert", episode)
    assert 6 <= 0.25 * np.argmax(np.array(waited["path"])[:, 0] > 5) < 7
    assert (waited["violations"], run(Straight(), episode)["violations"]) == (0, 1)


def test_outdoor_routes_come_in_the_papers_three_lengths():
    lengths = [own.geodesic for own in drawn("point/outdoors", 3)]
    assert np.digitize(lengths, (5, 20, 35, 50)).tolist() == [1, 2, 3]


def reckoned(start, instruction):
    """Where someone ends who takes each turn and distance at its word, with closed eyes."""
    x, y, yaw = start
    for step in steps_of(instruction):
        turn = step.lower().split(" and ")[0]
        sizes = {"around|back|other way": 180, "sharp|hard": 135, "bear|veer|slight": 40, "left|right": 90, "": 0}
        yaw += math.radians(next(size for words, size in sizes.items() if re.search(words, turn))) * (
            -1 if "right" in turn else 1
        )
        metres = int(re.search(r"(\d+) metre", step)[1])
        x, y = x + metres * math.cos(yaw), y + metres * math.sin(yaw)
    return x, y


def test_a_routes_words_lead_to_its_end_and_their_mirror_image_does_not():
    episodes = drawn("instruction", 20)
    plain, flipped = (
        np.median([math.dist(reckoned(own.start, say(own.instruction)), own.goal) for own in episodes])
        for say in (str, mirrored)
    )
    assert plain < 4 and flipped > 2 * plain
    assert all(own.geodesic >= 8 and len(steps_of(own.instruction)) == len(own.facts["ends"]) for own in episodes)


def test_a_routes_target_is_named_only_on_the_final_approach():
    (episode,) = drawn("instruction", 1)
    task, named = task_class(episode.case)(open_site(episode.scene, BODY), episode), []
    for pose in np.array(run("expert", episode)["path"]):
        task.advance(pose)
        named += [math.dist(pose[:2], episode.goal)] * bool(np.isfinite(task.cue(pose).target).all())
    assert named and max(named) < 3 and named[-1] < 0.2


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("Go 1.5 m, then turn left.\r\nStop!", ("Go 1.5 m", "turn left", "Stop")),
        ("1. Leave the room\n2. Then wait", ("Leave the room", "wait")),
        ("左に曲がる。止まる。", ("左に曲がる", "止まる")),
    ],
)
def test_typed_instructions_fall_into_steps(text, steps):
    assert steps_of(text) == steps


def test_ndtw_is_one_on_the_route_and_decays_with_the_distance_beside_it():
    route = np.array([(0.0, 0), (4, 0), (10, 0)])
    assert ndtw(route[::2], route) == pytest.approx(1)
    assert ndtw(route + np.array([0, 1.5]), route) == pytest.approx(math.exp(-1.5 / 3))


def test_an_object_is_in_the_robots_own_views_at_the_start_unless_it_is_hidden():
    rig = Rig(width=192, height=128)
    for episode in drawn("object", 9) + drawn("object/hidden", 4):
        site = open_site(episode.scene, BODY)
        instance = site.renderer.render(rig_views(rig, np.array([episode.start]))).instance
        assert site.scene.objects[episode.facts["subject"]].name in episode.instruction
        assert ((instance == episode.facts["subject"]).sum() > 15) == (episode.case == "object")


def test_an_object_is_not_reached_through_a_wall(tmp_path):
    cells = np.zeros((100, 200), np.uint8)
    cells[:80, 100] = OCCUPIED
    site = hall(tmp_path, cells, objects=[Named("chair", (5.2, 1, 5.6, 1.4))])
    facts = {"subject": 0, "matches": [0]}
    task = task_class("object")(site, Episode(site.source, (1, 1, 0), (6.2, 1.2), 9, 0, "object", facts=facts))
    behind, beside = (task.judge(Ending(np.array([(x, 1.2, 0)]), True, False, False)) for x in (4.6, 6.2))
    assert (behind["sr"], beside["sr"]) == (False, True) and behind["dtg"] == pytest.approx(beside["dtg"]) == 0.6


def test_a_scene_that_lacks_what_a_task_needs_says_so(tmp_path):
    for case, lack in (("object", "named objects"), ("poi", "shops")):
        with pytest.raises(InputError, match=f"lacks {lack}"):
            sample_episodes(hall(tmp_path), range(1), 0, case)


def test_the_next_generated_street_stands_in_for_one_with_no_shop_of_an_unseen_name():
    episodes = draw_episodes(["street:62", "street:11"], 2, 0, BODY, case="poi/unseen")
    assert [own.scene for own in episodes] == ["street:11"] * 2


def test_a_signs_colours_do_not_give_its_name_away():
    bank, cafe = ([_painted(name, np.random.default_rng(seed)) for seed in range(20)] for name in ("BANK", "CAFE"))
    grounds = [[own.getpixel((0, 0)) for own in signs] for signs in (bank, cafe)]
    assert grounds[0] == grounds[1] and len(set(grounds[0])) > 5


def test_absent_shops_are_absent_and_unseen_names_never_train():
    for episode in drawn("poi/absent", 6):
        assert not any(shop.name in episode.instruction for shop in open_site(episode.scene, BODY).scene.shops)
    shares = {name: case.share for name, case in CASES.items() if name.startswith("poi")}
    said = " ".join(own.instruction for own in mixed_episodes(open_site("street:11", BODY), range(2), 0, shares))
    assert set() < set(re.findall("[A-Z]{2,}", said)) <= set(TAUGHT) - set(UNTAUGHT)
    assert all(any(name in own.instruction for name in UNTAUGHT) for own in drawn("poi/unseen", 2))


@pytest.mark.parametrize("case", ["follow/distracted", "follow/ambiguous", "follow/absent"])
def test_the_words_fit_only_the_person_to_follow(case):
    def fitting(episode):
        wanted = re.findall(r"(\w+) (top|trousers|hat)", episode.instruction)
        return [all(own["person"][part] == colour for colour, part in wanted) for own in episode.facts["walkers"]]

    episodes = drawn(case, 6)
    for episode, other in zip(episodes, told_otherwise(episodes), strict=True):
        assert fitting(episode) == [case != "follow/absent"] + [False] * (len(episode.facts["walkers"]) - 1)
        assert case == "follow/absent" or not fitting(other)[0]


def test_the_expert_keeps_each_distance_and_a_robot_that_stands_loses_the_person():
    class Stands(Straight):
        def act(self, observations, states):
            here = [replace(seen, goal=seen.odometry[:2]) for seen in observations]
            return [replace(chunk, arrive=np.array([False])) for chunk in super().act(here, states)]

    episodes = drawn("follow", 3)
    assert [own.facts["distance"] for own in episodes] == [1.2, 1.5, 2.0]
    for episode in episodes:
        followed, left = run("expert", episode), run(Stands(), episode)
        assert followed["ne"] < 0.4 and followed["tracking_rate"] > 0.85
        assert left["outcome"] == "lost" and left["tracking_rate"] < 0.6


def test_the_expert_lets_a_person_pass_who_walks_towards_it_and_then_follows(tmp_path):
    site = hall(tmp_path, np.zeros((100, 200), np.uint8))
    person = {"top": "red", "trousers": "blue", "hat": "", "skin": 0, "scale": 1}
    facts = {"walkers": [{"person": person, "route": [(9, 2.5), (1, 2.5)], "pace": 0.6}], "distance": 1.2}
    record = run("expert", Episode(site.source, (6.5, 2.5, 0), (1, 2.5), 8, 0, "follow", facts=facts))
    assert record["sr"] and record["path"][-1][0] < 3


def test_behind_a_corner_the_affordance_point_falls_back_to_where_the_way_is_open(tmp_path):
    cells = np.zeros((100, 200), np.uint8)
    cells[:60, 100] = OCCUPIED
    site, pose = hall(tmp_path, cells), np.array([4.0, 1.5, 0])
    person = {"top": "red", "trousers": "blue", "hat": "", "skin": 0, "scale": 1}
    facts = {"walkers": [{"person": person, "route": [(6, 1.5), (9, 1.5)], "pace": 0.5}], "distance": 1.5}
    task = task_class("follow")(site, Episode(site.source, tuple(pose), (9, 1.5), 3, 0, "follow", facts=facts))
    x, y = to_world(pose, task.advise(pose)[1])
    assert y > 3 and x < 5.5
