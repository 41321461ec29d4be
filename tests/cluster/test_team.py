"""Prefect's server and worker, MLflow on PostgreSQL and S3, and DVC on S3."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from wayforge_flows.config import load_config
from wayforge_flows.registry import Registry
from wayforge_flows.stage import content, execute
from wayforge_flows.stages.generate import Generate
from wayforge_serving.tether import free_ports

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture(autouse=True)
def _mlflow_restored():
    import mlflow

    yield
    mlflow.set_tracking_uri(None)
    mlflow.set_registry_uri(None)


@pytest.fixture(scope="module")
def deployed(tracking, running, answers, until, tmp_path_factory):
    """Runs one of `prefect.yaml`'s deployments to its end, on a real server and worker."""
    home, (port,) = tmp_path_factory.mktemp("prefect"), free_ports(1)
    environment = os.environ | {"PREFECT_HOME": str(home), "PREFECT_UI_ENABLED": "0", "PWD": str(home)}
    environment |= {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api", "MLFLOW_TRACKING_URI": tracking.url}
    options = {"env": environment | {"PREFECT_WORKER_QUERY_SECONDS": "1", "PREFECT_LOGGING_LEVEL": "INFO"}, "cwd": home}

    def launch(name, **parameters):
        given = json.dumps({"preset": "smoke-point", "workspace": "smoke"} | parameters)
        run(
            "prefect",
            "deployment",
            "run",
            f"wayforge-{name}/{name}",
            "--params",
            given,
            "--watch",
            "--watch-interval",
            2,
            **options,
        )
        return home / "smoke"

    with running(home / "server.log", "prefect", "server", "start", "--host", "127.0.0.1", "--port", port, **options):
        until(lambda: answers(f"http://127.0.0.1:{port}/api/health"))
        run("prefect", "work-pool", "create", "wayforge", "--type", "process", "--overwrite", **options)
        run("prefect", "--no-prompt", "deploy", "--all", "--prefect-file", ROOT / "prefect.yaml", **options)
        launch.schedules = lambda name: run(
            "prefect", "deployment", "schedule", "ls", f"wayforge-{name}/{name}", **options
        )
        with running(home / "worker.log", "prefect", "worker", "start", "--pool", "wayforge", **options):
            yield launch


@pytest.fixture(scope="module")
def registered(deployed):
    return deployed("navigator")


@pytest.mark.quick
def test_a_worker_registers_a_model_on_postgresql_with_its_weights_on_s3(registered, postgres, s3):
    with psycopg.connect(postgres.replace("+psycopg", "")) as database:
        assert database.execute("SELECT alias FROM registered_model_aliases WHERE name = 'navigator'").fetchall() == [
            ("champion",)
        ]
    assert any(key.endswith("fast/model.safetensors") for key in s3.keys("mlflow/"))
    assert not (registered / "mlflow.db").exists()


def test_the_other_deployments_take_any_registered_version(registered, deployed, tracking, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking.url)
    deployed("evaluation", model="models:/navigator/1")
    registry = Registry(registered)
    scored = registry.client.get_run(registry.version("models:/navigator/1").tags["evaluation_run"]).data.metrics
    assert scored["test/ne"] == json.loads((registered / "summary.json").read_text())["comparisons"]["sft"]["ne"]
    assert "0 2 * * *" in deployed.schedules("evaluation")
    deployed("edge", model="models:/navigator/1", overrides=["device=cpu"])
    assert (
        json.loads((registered / "jetson-built/bundle.json").read_text())["lineage"]["model"] == "models:/navigator/1"
    )
    assert (deployed("dataset", workspace="smoke") / "validation/stage.json").exists()


def test_a_served_version_is_traced_and_rebuilt_bit_for_bit(
    registered, tracking, running, answers, until, cli, tmp_path
):
    environment, port = os.environ | {"MLFLOW_TRACKING_URI": tracking.url}, free_ports(1)[0] - 20_000
    with running(
        tmp_path / "log",
        "wayforge",
        "serve",
        "--policy",
        "models:/navigator/1",
        "--port",
        port,
        env=environment,
        cwd=tmp_path,
    ):
        until(lambda: answers(f"http://127.0.0.1:{port}/v2/health/ready"))
        found = json.loads(
            cli("lineage", f"grpc://127.0.0.1:{port + 1}", "--json", env=environment, cwd=tmp_path).stdout
        )
    assert (found["model"], found["dataset"]) == ("models:/navigator/1", content(registered / "dataset"))
    fetch, _, rebuild = found["rebuild"].split(" && ")
    run("sh", "-c", fetch, env=environment, cwd=tmp_path)
    assert (tmp_path / "rebuild-navigator-1/data_docs/index.html").exists()
    for stage in ("generate", "train"):
        run("sh", "-c", rebuild.replace(" run ", f" {stage} "), cwd=tmp_path)
    assert content(tmp_path / "rebuild-navigator-1/run/sft/policy") == found["checkpoint"]


@pytest.mark.quick
def test_of_promotions_at_once_the_best_is_champion_and_rollback_retraces_them(tracking, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking.url)
    registry, together = Registry(tmp_path), threading.Barrier(4)
    (tmp_path / "weights").touch()

    def contend(score):
        run_id = registry.client.create_run(registry.experiment("race")).info.run_id
        version, waited = registry.add_file("race", tmp_path / "weights", run_id, {"sha256": str(score)}), []

        def objection(champion):
            waited.append(waited or together.wait(60))  # all have now seen that there is no champion
            if len(waited) == 1:
                threading.Event().wait(0.3 * (4 - score))  # the worst writes last
            return "worse" if champion and int(champion.tags["sha256"]) > score else None

        return registry.promote("race", int(version.version), objection)

    with ThreadPoolExecutor(4) as pool:
        refusals = list(pool.map(contend, range(1, 5)))
    assert refusals[-1] is None and registry.champion("race").tags["sha256"] == "4"
    for score in reversed([score for score, refusal in enumerate(refusals[:-1], 1) if not refusal]):
        assert registry.version(f"models:/race/{registry.roll_back('race')}").tags["sha256"] == str(score)


def test_an_mlflow_outage_during_training_loses_no_checkpoint(tracking, until, cli, tmp_path):
    environment = os.environ | {"MLFLOW_TRACKING_URI": tracking.url, "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
    command = "run", "--preset", "smoke-point", "--workspace", tmp_path, "--set", "registry.name=outage"
    flow = subprocess.Popen(
        [sys.executable, "-m", "wayforge_flows", *command], env=environment, stderr=subprocess.PIPE, text=True
    )
    until(lambda: any(tmp_path.glob(".work/train-*/fast/checkpoint-10")))
    with tracking.outage():
        said = flow.communicate()[1]
    assert flow.returncode == 2 and "keeps every checkpoint" in said and "Traceback" not in said
    cli(*command, env=environment)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["registry"]["promoted"] and {"train", "posttrain"} <= set(summary["reused"])


@pytest.mark.parametrize("last", [pytest.param("generate", marks=pytest.mark.quick), "export"])
def test_a_second_clone_pulls_from_s3_and_has_nothing_to_reproduce(last, s3, cli, tmp_path):
    first, second, git = tmp_path / "first", tmp_path / "second", ("git", "-c", "user.name=a", "-c", "user.email=a@b.c")
    run("git", "clone", "-q", ROOT, first)
    (first / "params.yaml").write_text("preset: smoke-point\n")
    cli("share", f"s3://team/{last}", "--endpoint", s3.url, cwd=first)
    run("dvc", "repro", last, cwd=first)
    run("dvc", "push", last, "--with-deps", cwd=first)
    run(*git, "add", "-A", cwd=first)
    run(*git, "commit", "-qm", "Share", cwd=first)
    run("git", "clone", "-q", first, second)
    targets = [last] * (last != "export")
    run("dvc", "pull", *targets, cwd=second)
    assert "Running stage" not in (said := run("dvc", "repro", *targets, cwd=second)) and "up to date" in said
    assert content(second / "runs/dvc/dataset") == content(first / "runs/dvc/dataset")
    assert targets or (second / "data/checkpoints/laptop/wayforge.json").exists()


def test_shards_from_one_worker_and_from_eight_are_identical(tmp_path):
    for workers in (1, 8):
        config = load_config("smoke-point", overrides=[f"workers={workers}", "generate.episodes_a_shard=4"])[0]
        made = execute(Generate(config, tmp_path / str(workers)))
    assert made["content"] == content(tmp_path / "1/dataset") and Generate(config, tmp_path).plan() > 8
