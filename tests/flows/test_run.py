"""One real smoke run, with Prefect, MLflow and Triton, examined from every side."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import mlflow
import numpy as np
import psutil
import pytest

from wayforge.contracts.language import PLANAR_TASKS
from wayforge.contracts.policy import EpisodeState, Observation
from wayforge.models.checkpoint import load_policy
from wayforge_flows.config import load_config
from wayforge_flows.registry import Registry
from wayforge_flows.stage import content, execute
from wayforge_flows.stages.register import Register
from wayforge_serving import server, wire
from wayforge_serving.tether import free_ports

ROOT = Path(__file__).parents[2]
NO_DAGGER = "--set", "dagger.rounds=0"
needs_triton = pytest.mark.skipif(bool(server.obstacle()), reason=str(server.obstacle()))


@pytest.fixture(scope="module")
def workspace(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "mon café"
    cli("run", "--preset", "smoke", "--workspace", folder)
    return folder


def summary(workspace):
    return json.loads((workspace / "summary.json").read_text())


def start(*arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "wayforge_flows", *map(str, arguments)], stdout=subprocess.PIPE, text=True
    )


def kill_and_expect_no_orphans(process):
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGKILL)
    process.wait()
    deadline = time.monotonic() + 20
    while family and time.monotonic() < deadline:
        time.sleep(0.2)
        family = [member for member in family if member.is_running() and _status(member) != psutil.STATUS_ZOMBIE]
    assert not family


def _status(process):
    try:
        return process.status()
    except psutil.NoSuchProcess:
        return psutil.STATUS_ZOMBIE


def test_the_summary_and_a_self_contained_report_are_left(workspace):
    found = summary(workspace)
    assert found["evaluation"]["point"].keys() >= {"episodes", "sr", "spl", "osr", "cr", "ne"}
    assert {name.partition("/")[0] for name in found["evaluation"]} == set(PLANAR_TASKS)
    assert not any("error" in score["outcomes"] for score in found["comparisons"].values())
    assert "object other-goal" in found["comparisons"] and (workspace / "relabelled-1/meta/info.json").exists()
    assert (Path(found["dataset"]) / "meta/info.json").exists()
    assert (workspace / "validation/docs/index.html").exists()
    links = re.findall(r'(?:href="|src="|url\()(.{5})', (workspace / "report.html").read_text())
    assert set(links) == {"data:"}


def test_a_second_run_reuses_every_stage(workspace, cli):
    cli("run", "--preset", "smoke", "--workspace", workspace)
    assert set(summary(workspace)["reused"]) >= set(summary(workspace)["seconds"]) - {"drive"}


def test_mlflow_holds_the_lineage_and_a_champion_that_pyfunc_runs(workspace):
    registry = Registry(workspace)
    run = registry.client.get_run(registry.champion("navigator").run_id)
    assert (run.data.tags["dataset"], run.data.params["sft.slow.steps"]) == (content(workspace / "dataset"), "20")
    assert len(registry.client.get_metric_history(run.info.run_id, "slow/loss")) == 20
    assert not list((workspace / "mlartifacts").rglob("*.pkl"))
    images = np.random.default_rng(0).integers(256, size=(3, 64, 96, 3), dtype=np.uint8)
    seen, states = [Observation(0, images, np.zeros(3), np.array([3.0, 1]))], [EpisodeState(0)]
    served = mlflow.pyfunc.load_model("models:/navigator@champion").predict(
        {name: own[None] for name, own in wire.pack(seen[0]).items()}
    )
    policy = load_policy(Path(summary(workspace)["policy"]))
    states[0].remember(policy.reason(seen, states)[0])
    np.testing.assert_allclose(served["WAYPOINTS"][0], policy.act(seen, states)[0].waypoints)


@pytest.mark.slow
def test_a_diverged_or_weak_run_never_moves_the_champion(workspace, tmp_path, cli):
    copy = shutil.copytree(workspace, tmp_path / "copy")
    common, champion = ("--preset", "smoke", "--workspace", copy), Registry(copy).champion("navigator").version
    assert "not finite" in cli("train", *common, "--set", "sft.fast.learning_rate=1e30", status=2).stderr
    assert content(copy / "sft") == content(workspace / "sft")
    cli("posttrain", *common, "--set", "grpo.learning_rate=1e30")
    cli("register", *common, "--set", "registry.min_sr=0.9")
    result = json.loads((copy / "registration/stage.json").read_text())["result"]
    assert (result["chosen"], result["promoted"]) == ("sft", False)
    assert Registry(copy).champion("navigator").version == champion


def test_one_process_keeps_each_workspaces_registry_apart(workspace, tmp_path):
    assert Registry(workspace).versions("navigator") and not Registry(tmp_path, create=True).versions("navigator")


@pytest.mark.slow
def test_a_champion_of_another_task_stays(workspace, references, tmp_path):
    copy = shutil.copytree(workspace, tmp_path / "copy", ignore=shutil.ignore_patterns("mlflow.db", "registration"))
    registry = Registry(copy, create=True)
    with mlflow.start_run(experiment_id=registry.experiment("navigator")):
        tags = {"checkpoint": content(references["laptop"])}
        registry.promote("navigator", int(registry.add_version("navigator", references["laptop"], "sft", tags).version))
    result = execute(Register(load_config("smoke")[0], copy))["result"]
    assert "model of the point task" in result["refusal"] and int(registry.champion("navigator").version) == 1


def test_init_continues_a_registered_checkpoint(workspace, tmp_path, cli):
    copy = shutil.copytree(workspace, tmp_path / "copy")
    cli("train", "--preset", "smoke", "--workspace", copy, "--init", "models:/navigator/1", *NO_DAGGER)
    before, after = (json.loads((folder / "sft/curves.json").read_text()) for folder in (workspace, copy))
    assert all(after[system][0]["loss"] < 0.9 * before[system][0]["loss"] for system in ("fast", "slow"))


@needs_triton
def test_triton_drives_as_the_checkpoint_does_and_dies_with_its_owner(workspace, tmp_path, cli):
    assert summary(workspace)["triton"]["same_as_in_process"] == 6
    port, champion = free_ports(1)[0] - 20_000, "models:/navigator@champion"
    serving = start("serve", "--policy", champion, "--port", port, "--workspace", workspace)
    try:
        assert "Serving" in serving.stdout.readline()
        assert f"port {port}" in cli("serve", "--port", port, "--workspace", workspace, status=2).stderr
        for name, policy in (("served", f"http://127.0.0.1:{port}"), ("local", champion)):
            cli(
                "evaluate",
                "--policy",
                policy,
                "--episodes",
                3,
                "--preset",
                "smoke",
                "--task",
                "instruction",
                "--workspace",
                workspace,
                "--records",
                tmp_path / name,
            )
        served, local = (json.loads((tmp_path / name).read_text()) for name in ("served", "local"))
        for ours, theirs in zip(served, local, strict=True):
            np.testing.assert_allclose(ours["path"], theirs["path"], atol=0.01)
        registry = Registry(workspace)
        first = int(registry.champion("navigator").version)
        registry.promote("navigator", 3 - first)
        swapped = serving.stdout.readline()
        assert f"version {first} is champion" in cli("rollback", "--workspace", workspace).stdout
        assert "now release" in swapped and serving.stdout.readline() not in ("", swapped)
    finally:
        kill_and_expect_no_orphans(serving)
    socket.create_server(("127.0.0.1", port)).close()


def test_where_triton_cannot_run_the_stage_says_so_and_finishes(workspace, tmp_path, cli):
    copy = shutil.copytree(workspace, tmp_path / "copy", ignore=shutil.ignore_patterns("served"))
    (tmp_path / "tritonserver").write_text("#!/bin/sh\necho no driver; exit 1\n")
    (tmp_path / "tritonserver").chmod(0o755)
    cli(
        "drive", "--preset", "smoke", "--workspace", copy, env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    )
    assert "no driver" in json.loads((copy / "served/stage.json").read_text())["result"]["unavailable"]


MOMENTS = [
    ".work/prefect/prefect.db",
    ".work/generate-*/done-1",
    ".work/generate-*/output/data",
    ".work/validate-*/done-0",
    ".work/train-*/fast/checkpoint-10",
    ".work/train-*/slow/checkpoint-10",
    ".work/train-*/trained/policy",
    ".work/relabel1-*/done-0",
    ".work/retrain1-*/half",
    ".work/posttrain-*/grpo/checkpoint-2",
    ".work/gate-*/done-0",
    ".work/report-*/done-1",
    ".work/mlflow/new.db",
    "mlartifacts/models/*",
    ".work/export-*/output",
    ".work/triton.log",
]


@pytest.mark.slow
@needs_triton
def test_a_run_killed_in_every_stage_ends_with_the_same_data_and_weights(workspace, tmp_path, cli):
    command = ("run", "--preset", "smoke", "--workspace", tmp_path)
    for moment in MOMENTS:
        process = start(*command)
        while not any(tmp_path.glob(moment)):
            assert process.poll() is None, f"the run ended before {moment}"
            time.sleep(0.002)
        kill_and_expect_no_orphans(process)
    cli(*command)
    for output in ("dataset", "sft/policy", "grpo/policy"):
        assert content(tmp_path / output) == content(workspace / output)
    assert summary(tmp_path)["triton"] == summary(workspace)["triton"]
    assert len(Registry(tmp_path).versions("navigator")) == len(Registry(workspace).versions("navigator"))


@pytest.mark.slow
def test_one_camera_and_an_imported_scene_go_through_the_whole_flow(tmp_path, cli):
    rows = ["." * 14] * 3 + ["@@@@@@@@@@...."] + ["." * 14] * 3
    (tmp_path / "site.map").write_text("type octile\nheight 7\nwidth 14\nmap\n" + "\n".join(rows))
    cli("scene", "import", "site.map", "--out", "site", cwd=tmp_path)
    rig = "rig={cameras: [{name: eye, pitch: 0.3, centre_row: 0.5}], width: 70, height: 50}"
    cli("run", "--preset", "smoke-point", "--set", rig, "--set", "scenes.train.imported=site", cwd=tmp_path)
    found = summary(tmp_path / "runs/smoke-point")
    assert str(tmp_path / "site") in json.loads(Path(found["dataset"], "meta/wayforge.json").read_text())["scenes"]
    assert (
        json.loads(
            cli(
                "evaluate",
                "--policy",
                found["policy"],
                "--scenes",
                "site",
                "site",
                "--episodes",
                4,
                "--json",
                cwd=tmp_path,
            ).stdout
        )["episodes"]
        == 4
    )


@pytest.fixture
def clone(tmp_path):
    subprocess.run(["git", "clone", "-q", ROOT, tmp_path / "clone"], check=True)
    return tmp_path / "clone"


def dvc(clone, *arguments):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run([sys.executable, "-m", "dvc", *arguments], cwd=clone, check=True, env=os.environ | {"PATH": path})


@pytest.mark.parametrize(
    ("part", "least"), [(slice(0, None, 10), 0.75), pytest.param(slice(None), 0.88, marks=pytest.mark.slow)]
)
def test_dvc_pull_brings_a_reference_checkpoint_that_navigates_the_frozen_episodes(clone, cli, part, least):
    dvc(clone, "pull")
    frozen = json.loads((clone / "data/benchmarks/point.json").read_text())
    (clone / "part.json").write_text(json.dumps(frozen | {"episodes": frozen["episodes"][part]}))
    result = cli(
        "evaluate",
        "--policy",
        "data/checkpoints/laptop",
        "--episode-file",
        "part.json",
        "--json",
        cwd=clone,
    )
    assert json.loads(result.stdout)["sr"] >= least


@pytest.mark.slow
def test_dvc_repro_makes_what_the_flow_does(clone, workspace):
    (clone / "params.yaml").write_text((clone / "params.yaml").read_text().replace("preset: laptop", "preset: smoke"))
    dvc(clone, "repro")
    assert content(clone / "runs/dvc/grpo/policy") == content(workspace / "grpo/policy")
    assert (clone / "runs/dvc/triton/models/fast/config.pbtxt").exists()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_in_an_empty_folder(tmp_path, source):
    """Wayforge goes into a new environment, which borrows only the dependencies of this one."""
    requirement = f"git+file://{ROOT}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--no-deps", requirement], check=True)
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "borrowed.pth").write_text(str(Path(np.__file__).parents[1]))
    (tmp_path / "empty").mkdir()
    subprocess.run([tmp_path / "venv/bin/wayforge", "run", "--preset", "smoke"], cwd=tmp_path / "empty", check=True)
    assert server.obstacle() or summary(tmp_path / "empty/runs/smoke")["triton"]["same_as_in_process"] == 6
