"""The house is 10 x 6 m with Z up. Its floors are at -2 and 1, and both have a wall at x = 5 from y = 0 to 4."""

import gzip
import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from typer.testing import CliRunner

from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.evaluation.benchmark import load_episodes
from wayforge.evaluation.evaluator import run_episodes
from wayforge.evaluation.vlnce import place_episodes, read_vlnce
from wayforge.rollout.terms import Terms
from wayforge.world.importers.scene_file import import_scene
from wayforge.world.scene import load_scene, save_scene
from wayforge_flows.cli import app

BOXES = [
    ((0, 0, -2.2), (10, 6, -2)),
    ((0, 0, 0.8), (10, 6, 1)),
    ((0, 0, 3.5), (10, 6, 3.7)),
    ((4.9, 0, -2), (5.1, 4, 3.5)),
    ((9, 0, -2), (9.1, 6, 0.8)),
]
TO_Y_UP = trimesh.transformations.rotation_matrix(-np.pi / 2, [1, 0, 0])


def house(folder, transform=None):
    boxes = [trimesh.creation.box(bounds=bounds) for bounds in BOXES]
    trimesh.Scene([box if transform is None else box.apply_transform(transform) for box in boxes]).export(
        folder / "Ab3.glb"
    )
    return folder / "Ab3.glb"


def episode(*places, height=-1.85, scale=1, **changes):
    """Places are (x, y), or (x, y, z) off the usual height. It starts turned 30 degrees left from +y."""
    path = [[scale * x, scale * (z[0] if z else height), -scale * y] for x, y, *z in places or ((2, 1), (5, 5), (8, 1))]
    return {
        "episode_id": 1,
        "trajectory_id": 15,
        "scene_id": "mp3d/Ab3/Ab3.glb",
        "start_position": path[0],
        "start_rotation": [0, np.sin(np.pi / 12), 0, np.cos(np.pi / 12)],
        "goals": [{"position": path[-1], "radius": 3.0}],
        "instruction": {"instruction_text": "Go round the wall, then turn right. Stop there. "},
        "reference_path": path,
    } | changes


def split(folder, *episodes):
    (folder / "val.json.gz").write_bytes(gzip.compress(json.dumps({"episodes": episodes}).encode()))
    return folder / "val.json.gz"


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    save_scene(import_scene(house(folder), Body(), up="z"), folder / "cellar")
    save_scene(import_scene(house(folder), Body(), up="z", floor=1.3), folder / "hall")
    return folder


@pytest.mark.parametrize(
    ("transform", "options", "units", "scale"),
    [
        (None, {"up": "z"}, None, 1),
        (TO_Y_UP, {}, None, 1),
        (TO_Y_UP @ TO_Y_UP, {"up": "-z"}, None, 1),
        (np.diag([100, 100, 100, 1.0]), {"up": "z", "units": "cm"}, "m", 1),
        (np.diag([0.5, 0.5, 0.5, 1]), {"up": "z", "scale": 2}, "file", 0.5),
    ],
)
def test_an_episode_lands_in_the_same_place_however_the_mesh_was_saved(tmp_path, transform, options, units, scale):
    save_scene(import_scene(house(tmp_path, transform), Body(), **options), tmp_path / "scene")
    given = read_vlnce(split(tmp_path, episode(scale=scale)))
    (placed,), causes = place_episodes(given, [tmp_path / "scene"], Body(), units)
    assert not causes
    assert [*placed.start, *placed.goal] == pytest.approx([2, 1, np.radians(120), 8, 1], abs=1e-5)
    assert 0 < placed.geodesic - (2 * np.hypot(2.9, 3) + 0.2) < 0.6  # a string round the wall, and the robot's radius
    assert np.array(placed.facts["route"]) == pytest.approx(np.array([(2, 1), (5, 5), (8, 1)]))
    assert placed.facts["ends"] == pytest.approx([1 / 3, 2 / 3, 1])
    if units:
        with pytest.raises(InputError, match="--units"):
            place_episodes(given, [tmp_path / "scene"], Body())


def test_what_cannot_be_walked_is_counted_by_cause(scenes, tmp_path):
    left_out = {
        "another floor": episode(height=1.1),
        "stairs": episode((2, 1), (5, 5, -1), (8, 1)),
        "missing scene": episode(scene_id="mp3d/Other/Other.glb"),
        "no goal": episode(goals=None, reference_path=None),
        "unwalkable start": episode((4.8, 1), (8, 1)),
        "unwalkable goal": episode((2, 1), (12, 1)),
        "no route": episode((2, 1), (9.5, 3)),
        "goal at the start": episode((2, 1), (3, 3), (2, 1)),
        "no instruction": episode(instruction={"instruction_text": " "}),
        "another language": episode(instruction={"instruction_text": "आगे जाइए", "language": "hi-IN"}),
    }
    rxr = episode((2, 1), (5, 2), (8, 1), episode_id="7", instruction={"instruction_text": "Go.", "language": "en-IN"})
    given = read_vlnce(split(tmp_path, *left_out.values(), rxr))
    (placed,), causes = place_episodes(given, [scenes / "cellar"], Body(), language="en")
    assert causes == dict.fromkeys(left_out, 1)
    assert (placed.facts["episode_id"], placed.facts["group"]) == ("7", "en-IN")
    assert max(y for _, y in placed.facts["route"]) > 4.2  # round the wall, which its reference path crosses


def test_the_command_writes_episodes_of_each_storey_that_the_expert_completes(scenes, tmp_path):
    file = split(tmp_path, episode(height=1.1), episode(), episode(goals=[]))
    command = ["episodes", "import-vlnce", str(file), "--scenes", str(scenes), "--out", str(tmp_path / "out.json")]
    assert " ".join(CliRunner().invoke(app, command).output.split()).endswith("2 of 3 episodes. Left out: 1 no goal")
    episodes = load_episodes(tmp_path / "out.json", "instruction")
    assert [(own.scene, own.seed) for own in episodes] == [(str(scenes / "cellar"), 1), (str(scenes / "hall"), 0)]
    for record in run_episodes("expert", episodes, Body(), Terms()):
        assert record["sr_1m"]
        assert record["ndtw"] > 0.8
    assert "--overwrite" in str(CliRunner().invoke(app, command).exception)
    split(tmp_path, episode(scene_id="Other.glb"))
    assert "1  missing scene" in str(CliRunner().invoke(app, [*command, "--overwrite"]).exception)
    assert load_episodes(tmp_path / "out.json", "instruction") == episodes


def test_a_scene_with_no_recorded_frame_still_loads_and_is_refused(scenes, tmp_path):
    save_scene(replace(load_scene(scenes / "cellar"), from_file=None), tmp_path / "old")
    with pytest.raises(InputError, match="Import the building's mesh again"):
        place_episodes(read_vlnce(split(tmp_path, episode())), [tmp_path / "old"], Body())


@pytest.mark.parametrize("floor", [-0.5, 50, np.nan])
def test_a_storey_that_is_not_there_is_refused(tmp_path, floor):
    with pytest.raises(InputError, match=r"spans -2\.20 to 3\.70 m"):
        import_scene(house(tmp_path), Body(), up="z", floor=floor)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start_position": [1, 2]}, "episodes.0.start_position"),
        ({"start_position": [1, 2, float("nan")]}, "finite"),
        ({"start_rotation": [0, 0, 0, 0]}, "start_rotation"),
        ({"start_rotation": [0.97, 0, 0.26, 0]}, "x, y, z, w"),
        ({"instruction": {"instruction_tokens": [3]}}, "instruction_text"),
    ],
)
def test_a_wrong_field_is_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read_vlnce(split(tmp_path, episode(**changes)))


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    file = split(tmp_path, episode())
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(InputError, match="cannot read"):
        read_vlnce(file)
