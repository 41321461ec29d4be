import json

import mlflow
import pytest

from wayforge.robots.g1.learned import Learned
from wayforge.robots.g1.tracker import open_tracker

SMALL = "tracker={scenes: 1, drills: 2, imitation_steps: 0, steps: 400, robots: 8, widths: [16], runs: 1}"


def test_a_tracker_is_trained_from_nothing_scored_and_registered(cli, tmp_path):
    printed = cli("tracker", "--set", SMALL, "--workspace", tmp_path).stdout
    assert str(tmp_path / "ppo/tracker.onnx") in printed
    client = mlflow.MlflowClient(*[f"sqlite:///{tmp_path}/mlflow.db"] * 2)
    version = client.get_model_version("tracker", "1")
    run = client.get_run(version.run_id).data
    assert (run.params["tracker.steps"], run.tags["teacher"]) == ("400", "none") and "reinforce/reward" in run.metrics
    assert (run.metrics["validation/trained.falls.clean"], run.metrics["validation/teacher.falls.clean"]) == (1, 0)
    fetched = client.download_artifacts(version.run_id, "tracker/tracker.onnx", str(tmp_path))
    assert isinstance(open_tracker(fetched), Learned)


def test_the_bench_needs_a_peer(cli, monkeypatch):
    monkeypatch.delenv("WAYFORGE_TRACKER", raising=False)
    assert "needs a peer" in cli("bench", "tracker", status=2).stderr


@pytest.mark.slow
def test_the_bundled_tracker_halves_twist2s_foot_error(cli, twist2):
    result = json.loads(cli("bench", "tracker", "--tracker", twist2, "--set", "tracker.runs=5", "--json").stdout)
    assert result["speedup"] > 2 and all(case["ours"] < case["peer"] for case in result["cases"][:7])
