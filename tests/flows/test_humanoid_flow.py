"""The smoke-humanoid preset, from scenes to Triton."""

import json

import pytest


@pytest.fixture(scope="module")
def workspace(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("humanoid")
    cli("run", "--preset", "smoke-humanoid", "--workspace", folder)
    return folder


def test_the_model_is_trained_registered_and_drives_through_triton_as_in_process(workspace):
    summary = json.loads((workspace / "summary.json").read_bytes())
    score = summary["evaluation"]["traverse"]
    assert (score["robot"], score["episodes"]) == ("g1", 2) and score["tracker"].startswith("wayforge")
    assert "error" not in score["outcomes"] and score["seam_jump"] > 0 and summary["registry"]["promoted"]
    assert summary["triton"]["same_as_in_process"] == summary["triton"]["episodes"] == 2
    assert "200 ms late" in (workspace / "report.html").read_text()


def test_a_checkpoint_is_refused_for_the_other_task(workspace, cli):
    refusal = cli("evaluate", "--policy", workspace / "sft/policy", "--episodes", 1, status=2).stderr
    assert "Give --task traverse" in refusal


@pytest.mark.slow
def test_the_ablations_make_one_table(workspace, cli):
    arguments = "--preset", "smoke-humanoid", "--workspace", workspace, "--set", "evaluate.episodes=6", "--json"
    scores = json.loads(cli("ablate", *arguments).stdout)
    assert len(scores) == 7 and not any("error" in score["outcomes"] for score in scores.values())
    assert scores["no real-time chunking"]["seam_jump"] > scores["whole-body"]["seam_jump"]
