"""A small traverse run on the kinematic robot."""

import base64
import io
import json
import re
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from wayforge.data import schema
from wayforge.data.reader import Frames

SMALL = """
preset: traverse
humanoid: {physics: false}
scenes: {train: {generated: 2}, validation: {generated: 1}, test: {generated: 1}}
generate: {held_out_episodes: 3, episodes_a_shard: 3}
evaluate: {episodes: 3, videos: 1}
"""


@pytest.fixture(scope="module")
def folder(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("traverse")
    (folder / "small.yaml").write_text(SMALL)
    cli("run", "--config", "small.yaml", cwd=folder)
    return folder


def test_the_run_is_labelled_kinematic_and_its_report_has_a_video(folder):
    summary, page = (folder.joinpath("runs/traverse", name).read_text() for name in ("summary.json", "report.html"))
    score, unedited = json.loads(summary)["evaluation"]["traverse"], json.loads(summary)["comparisons"]["no-editing"]
    assert (score["robot"], score["tracker"], score["sr"], score["cr"]) == ("g1-kinematic", None, 1, 0)
    assert unedited["cr"] > 0.5 and "Kinematic" in page
    (video,) = re.findall(r'data:image/webp;base64,([^"]+)', page)
    assert Image.open(io.BytesIO(base64.b64decode(video))).n_frames > 100


def test_each_episode_has_its_own_instruction_and_contiguous_chunks(folder):
    dataset = folder / "runs/traverse/dataset"
    frames, tasks = Frames(dataset, [1]), pd.read_parquet(dataset / "meta/tasks.parquet")
    attempts = pd.read_parquet(dataset / "meta/attempts.parquet").dropna().set_index("episode_index")
    for episode, task in set(zip(frames["episode_index"], frames["task_index"], strict=True)):
        assert tasks.index[task] == json.loads(attempts.episode[episode])["instruction"]
    going = frames["stop"][:-1] == 0
    np.testing.assert_array_equal(frames["action"][:-1][going, -1], frames["observation.state"][1:][going])
    assert frames["behaviour"].any() and frames.description.robot["robot"] == "g1-kinematic"


def test_validation_names_the_episodes_that_pass_a_limit_slide_or_penetrate(folder, tmp_path, cli):
    dataset = shutil.copytree(folder / "runs/traverse/dataset", tmp_path / "dataset")
    frames, path = Frames(dataset, [0]), schema.data_file(dataset, 0)
    action, episode = frames["action"].copy(), frames["episode_index"]
    action[np.flatnonzero(episode == 0)[3], 4, 35] = 2
    action[episode == 1, :, 0] *= 0.97
    action[episode == 2, :, 1] += 3
    table = pq.read_table(path)
    pq.write_table(
        table.set_column(
            table.column_names.index("action"), "action", pa.array(action.tolist(), table.field("action").type)
        ),
        path,
    )
    errors = cli("validate", "--config", folder / "small.yaml", "--workspace", tmp_path, status=2).stderr
    assert re.search(r"limits\. Broken by episodes 0\.", errors)
    assert re.search(r"stance\. Broken by episodes 1\.", errors)
    assert re.search(r"or wall\. Broken by episodes (1, )?2\.", errors)


def test_rejects_are_recorded_with_their_cause(folder, tmp_path, cli):
    common = ("generate", "--config", folder / "small.yaml", "--workspace", tmp_path)
    cli(*common, "--set", "humanoid.editing.crouch=waist-only", "--set", "scenes.train.generated=4")
    attempts = pd.read_parquet(tmp_path / "dataset/meta/attempts.parquet")
    rejects = attempts[attempts.episode_index.isna()]
    assert set(rejects.reason) == {"reference collides"} and all("squat" in kinds for kinds in rejects.kinds)
    assert rejects.detail.str.contains("torso touches the").all()
    assert json.loads((tmp_path / "dataset/meta/info.json").read_text())["total_episodes"] == len(attempts) - len(
        rejects
    )


def test_frozen_traversals_replay_exactly(folder, tmp_path, cli):
    common = ("evaluate", "--policy", "expert", "--config", folder / "small.yaml", "--json")
    drawn = cli(*common, "--episodes", 2, "--save-episodes", tmp_path / "frozen.json").stdout
    assert cli(*common, "--episode-file", tmp_path / "frozen.json").stdout == drawn


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate --policy straight --task traverse", "cannot drive the G1"),
        ("train --preset traverse", "trains none"),
    ],
)
def test_what_cannot_be_done_is_said(arguments, message, tmp_path, cli):
    assert message in cli(*arguments.split(), status=2, cwd=tmp_path).stderr
