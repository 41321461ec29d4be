"""A real API server, scheduler and controller manager. The flow has only the rights that `k8s/` gives it."""

import json
import signal
import subprocess
import sys
from functools import partial

import pytest
import yaml

from wayforge_flows.config import preset_names
from wayforge_flows.stage import content


def start(cluster, log, *arguments):
    command = [sys.executable, "-m", "wayforge_flows", *map(str, arguments), *cluster.settings]
    with log.open("ab") as output:
        # A shell starts its background jobs deaf to Ctrl-C, and their children would inherit that.
        hearing = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen(
            command, env=cluster.environment, stdout=output, stderr=output, cwd=cluster.volume, preexec_fn=hearing
        )


def is_clean(cluster):
    return not cluster.kubectl("get", "jobs,services,pods", "-o", "name", "-l", "wayforge/workspace")


@pytest.mark.quick
def test_every_deployment_gets_a_pod_under_the_restricted_profile(cluster, until):
    apps = {"prefect", "worker", "mlflow", "triton"}
    until(
        lambda: (
            {
                pod.metadata.labels["app"]
                for pod in cluster.api.list_namespaced_pod("wayforge", label_selector="app").items
            }
            == apps
        )
    )
    for denied in ("get secrets", "create pods", "delete deployments"):
        with pytest.raises(OSError):
            cluster.kubectl("auth", "can-i", *denied.split(), "--as=system:serviceaccount:wayforge:flow")


@pytest.mark.parametrize(
    "preset", [pytest.param(own, marks=[pytest.mark.quick] * (own == "tango")) for own in preset_names()]
)
def test_every_presets_manifests_are_accepted(preset, cluster, cli):
    accepted = cluster.kubectl(
        "create", "--dry-run=server", "--warnings-as-errors", "-f", "-", given=cli("jobs", "--preset", preset).stdout
    )
    assert "job.batch/generate-" in accepted and ("service/train-ranks" in accepted) == (preset in ("tango", "abot-n1"))


def test_training_lands_on_a100s_isaac_on_rtx_and_the_edge_build_on_a_jetson(cluster, cli, until):
    printed = cli("jobs", "--preset", "tango", "--set", "renderer=isaac", "--set", "kubernetes.pods=2").stdout
    chosen = [
        own
        for own in yaml.safe_load_all(printed)
        if own["metadata"]["name"].startswith(("train-ranks", "engines", "generate-shards"))
    ]
    cluster.kubelet.paused, cluster.kubelet.placed = True, {}
    try:
        cluster.kubectl("create", "-f", "-", given=yaml.safe_dump_all(chosen))
        until(lambda: len(cluster.kubelet.placed) == 5)
        until(lambda: cluster.kubectl("get", "pods").count("train-ranks") == 16)
        placed = sorted((name.split("-")[0], node) for name, node in cluster.kubelet.placed.items())
        assert placed == [("engines", "jetson"), *[("generate", "rtx")] * 2, ("train", "a100-0"), ("train", "a100-1")]
    finally:
        cluster.kubectl("delete", "jobs,services", "-l", "wayforge/workspace", "--cascade=foreground")
        cluster.kubelet.paused = False


@pytest.mark.quick
def test_shards_from_jobs_with_an_evicted_pod_are_those_of_one_machine(cluster, dataset, tmp_path, until):
    workspace, log = cluster.volume / "mon café $(HOME)", tmp_path / "log"
    flow = start(
        cluster,
        log,
        "generate",
        "--preset",
        "smoke-point",
        "--workspace",
        workspace,
        "--set",
        "kubernetes.pods=2",
        "--set",
        "kubernetes.restarts=0",
    )
    victim = until(lambda: cluster.kubelet.live("generate-shards"))[0]
    cluster.api.create_namespaced_pod_eviction(victim, "wayforge", {"metadata": {"name": victim}})
    assert flow.wait() == 0, log.read_text()
    assert content(workspace / "dataset") == content(dataset) and "] shard 4 done" in log.read_text()
    until(lambda: is_clean(cluster))


def test_a_pending_pod_is_explained_and_a_cancelled_run_leaves_nothing(cluster, tmp_path, until):
    for command, number in (("generate", signal.SIGTERM), ("run", signal.SIGTERM), ("run", signal.SIGINT)):
        log = tmp_path / f"{command}{number}"
        flow = start(cluster, log, command, "--preset", "smoke", "--set", "kubernetes.cpu.selector={zone: moon}")
        until(lambda log=log: "is pending. It needs" in log.read_text())
        assert "zone=moon: 0/5 nodes are available" in log.read_text()
        flow.send_signal(number)
        assert flow.wait(60)
        until(lambda: is_clean(cluster), 30)


def test_bad_input_comes_back_from_a_pod_and_is_not_tried_again(cluster, tmp_path, cli):
    options = {"env": cluster.environment, "status": 2}
    assert "cannot see" in cli("generate", "--workspace", tmp_path, *cluster.settings, **options).stderr
    before = len(cluster.kubelet.processes)
    wide = "--set", "body.radius=1", "--set", "scenes.train.kinds=home", "--set", "kubernetes.pods=1"
    refusal = cli(
        "generate",
        "--preset",
        "smoke-point",
        "--workspace",
        cluster.volume / "wide",
        *wide,
        *cluster.settings,
        **options,
    )
    assert "has no route" in refusal.stderr and len(cluster.kubelet.processes) == before + 1


def test_smoke_completes_on_two_nodes_though_a_rank_is_killed_and_the_flow_restarted(cluster, tmp_path, until):
    workspace, log, kubelet = cluster.volume / "smoke", tmp_path / "log", cluster.kubelet
    settings = "gpus=1", "device=cpu", "kubernetes.nodes=2", "kubernetes.pods=2"
    common = "--preset", "smoke", "--workspace", workspace, *(part for own in settings for part in ("--set", own))
    flow = start(cluster, log, "run", *common)
    first = until(lambda: kubelet.live("validate-shards"))
    kubelet.processes[first[0]].send_signal(signal.SIGSTOP)  # or the Job would end before the next flow looked
    flow.kill()
    flow = start(cluster, log, "run", *common)
    until(lambda: "reattached" in log.read_text(), 300)
    kubelet.processes[first[0]].send_signal(signal.SIGCONT)
    until(lambda: flow.poll() is not None or any(workspace.glob(".work/train-*/*/fast/checkpoint-10/whole")), 900)
    assert flow.poll() is None, log.read_text()
    kubelet.kill(kubelet.live("train-ranks-0")[-1])
    assert flow.wait() == 0, log.read_text()
    assert len([own for own in kubelet.processes if "validate-shards" in own]) == 2
    ranks = [
        node for name, node in kubelet.placed.items() if name.startswith("train-ranks-0") and name in kubelet.processes
    ]
    assert len(ranks) == 4 and all(node.startswith("a100") for node in ranks)
    summary = json.loads((workspace / "summary.json").read_text())
    assert summary["registry"]["promoted"] and summary["triton"]["same_as_in_process"] == 6

    assert start(cluster, log, "export", "--target", "jetson", "--build", *common).wait() == 0, log.read_text()
    assert {node for name, node in kubelet.placed.items() if name.startswith("engines")} == {"jetson"}
    assert json.loads((workspace / "jetson-built/stage.json").read_text())["result"]["errors"]["fast"] < 1e-3
    until(lambda: is_clean(cluster))
