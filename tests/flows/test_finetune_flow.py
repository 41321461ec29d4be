"""From a robot's recordings and one site to a champion for that robot, at the size of `smoke`."""

import json

import pytest


@pytest.mark.slow
def test_a_reference_checkpoint_is_fine_tuned_and_gated_on_recordings_and_one_site(references, tmp_path, cli):
    def run(*arguments, **options):
        return cli(*arguments, cwd=tmp_path, **options)

    rows = ["." * 36] * 2 + ["..@@" * 9] + ["." * 36] * 2
    (tmp_path / "site.map").write_text("type octile\nheight 5\nwidth 36\nmap\n" + "\n".join(rows))
    run("scene", "import", "site.map", "--out", "site")
    run("data", "simulate", "--robot", "wheeled", "--out", "logs", "--recordings", 3, "--seconds", 30)
    run("data", "import", "logs", "--out", "real")
    config = {
        "preset": "smoke-point",
        "robot": "real/robot.yaml",
        "scenes": {"site": "site"},
        "sft": {"init": str(references["laptop"]), "datasets": {"real": 1}, "noise": {"degraded": 0.5}},
        "evaluate": {"logs": ["real"], "stressed_episodes": 1},
    }
    (tmp_path / "mine.yaml").write_text(json.dumps(config))
    assert "sft.new_cameras" in run("run", "--config", "mine.yaml", status=2).stderr
    command = "run", "--config", "mine.yaml", "--set", "sft.new_cameras=true"
    assert "max_waypoint_error" in run(*command, "--set", "registry.max_waypoint_error=0.001").stdout
    assert "was promoted" in run(*command).stdout

    summary = json.loads((tmp_path / "runs/smoke-point/summary.json").read_text())
    assert summary["evaluation"]["point"]["split_by"] == "region" and len(summary["robustness"]) == 13
    assert "split is by region" in (tmp_path / "runs/smoke-point/report.html").read_text()
    for logs in ("real", "logs/drive-2.mcap"):
        score = json.loads(run("evaluate", "--policy", summary["policy"], "--logs", logs, "--json").stdout)
        assert score["waypoint_error"] == pytest.approx(summary["logs"]["waypoint_error"], rel=0.1)
    assert "other cameras" in run("evaluate", "--policy", references["laptop"], "--logs", "real", status=2).stderr
