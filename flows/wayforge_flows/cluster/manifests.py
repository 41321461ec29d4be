"""The Jobs that a stage becomes, in the order that they run."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from wayforge_flows.cluster.config import Pool
from wayforge_flows.stage import Stage, fingerprint

WORKSPACE_LABEL, BAD_INPUT = "wayforge/workspace", 2
_RENDEZVOUS, _USER = 29500, 1000
_ENTRY = "-m", "wayforge_flows.cluster.pod"


@dataclass(frozen=True)
class Step:
    action: Literal["shards", "ranks", "shard", "finalise", "last"]
    """All shards over `number` pods; that shard on the ranks, or in one pod; the end; or that shard and the end."""
    number: int = 0


def steps_of(stage: Stage, shards: int) -> list[Step]:
    if shards != 1 and not stage.threaded:
        return [*[Step("shards", min(shards, stage.config.kubernetes.pods))] * bool(shards), Step("finalise")]
    steps = []
    for index in range(shards):
        steps += [Step("ranks", index)] * stage.has_ranks(index) + [
            Step("shard" if index + 1 < shards else "last", index)
        ]
    return steps


def workspace_label(stage: Stage) -> str:
    return fingerprint(str(stage.workspace.resolve()))[:16]


def manifests(stage: Stage, step: Step, work: Path, attempt: str = "") -> list[dict]:
    """The Job, and for ranks their headless Service. `attempt` tells one work folder from a later one of its name."""
    config, cluster, ranks = stage.config, stage.config.kubernetes, step.action == "ranks"
    identity = fingerprint([str(work), attempt, config.ranks, config.zero, cluster])[:8]
    name = f"{stage.name}-{step.action}-{step.number}-{identity}"
    labels = {"app.kubernetes.io/part-of": "wayforge", WORKSPACE_LABEL: workspace_label(stage)}
    metadata = {"name": name, "namespace": cluster.namespace, "labels": labels}
    command, pods = (
        ["python", *_ENTRY, str(work), step.action, str(step.number)],
        step.number if step.action == "shards" else 1,
    )
    # One lost rank stalls the others, so it fails the Job at once, and the executor starts them all again.
    failures: dict = {"backoffLimit": 0}
    if ranks:
        pods, host = cluster.nodes, f"{name}-0.{name}"
        launcher = f"--nnodes={pods} --nproc-per-node={max(config.gpus, 1)} --node-rank=$(NODE_RANK)".split()
        command[1:1] = [
            "-m",
            "torch.distributed.run",
            *launcher,
            f"--master-addr={host}",
            f"--master-port={_RENDEZVOUS}",
        ]
    else:
        rules = [
            {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
            {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [BAD_INPUT]}},
        ]
        failures = {"backoffLimit": cluster.restarts, "podFailurePolicy": {"rules": rules}}
    pod = _pod(stage, command, *_placement(stage, ranks)) | ({"subdomain": name} if ranks else {})
    spec = {"completionMode": "Indexed", "completions": pods, "parallelism": pods, "ttlSecondsAfterFinished": 7 * 86400}
    spec |= failures | {"template": {"metadata": {"labels": labels}, "spec": pod}}
    service = {
        "clusterIP": "None",
        "publishNotReadyAddresses": True,
        "selector": {"batch.kubernetes.io/job-name": name},
        "ports": [{"name": "rendezvous", "port": _RENDEZVOUS}],
    }
    return [
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec},
        *[{"apiVersion": "v1", "kind": "Service", "metadata": dict(metadata), "spec": service}] * ranks,
    ]


def _placement(stage: Stage, ranks: bool) -> tuple[Pool, int]:
    """The nodes, and the GPUs of each pod."""
    config, cluster, draws = stage.config, stage.config.kubernetes, stage.needs in ("renderer", "scoring")
    if stage.needs == "jetson":
        return cluster.jetson, 1
    if draws and config.renderer == "isaac":
        return cluster.rtx, 1
    if (draws and config.renderer == "cuda") or (config.gpus and stage.needs in ("training", "scoring")):
        return cluster.gpu, config.gpus if ranks else 1
    return cluster.cpu, 0


def _pod(stage: Stage, command: list[str], pool: Pool, gpus: int) -> dict:
    cluster, times = stage.config.kubernetes, max(gpus, 1)
    limits = {"memory": f"{int(pool.memory[:-2]) * times}{pool.memory[-2:]}"} | (
        {"nvidia.com/gpu": str(gpus)} if gpus else {}
    )
    index = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
    variables = [{"name": "NODE_RANK", "valueFrom": index}, {"name": "OMP_NUM_THREADS", "value": str(pool.cpus)}]
    if (tracking := os.environ.get("MLFLOW_TRACKING_URI")) and "@" not in tracking:  # a password goes in the secret
        variables.append({"name": "MLFLOW_TRACKING_URI", "value": tracking})
    volumes = {
        cluster.mount: {"name": "data", "persistentVolumeClaim": {"claimName": cluster.claim}},
        "/dev/shm": {"name": "shm", "emptyDir": {"medium": "Memory"}},
    }
    container = {
        "name": "stage",
        "image": pool.image or cluster.image,
        "command": [part if "NODE_RANK" in part else part.replace("$", "$$") for part in command],
        "env": variables,
        "envFrom": [{"secretRef": {"name": cluster.secret, "optional": True}}],
        "resources": {"requests": limits | {"cpu": str(pool.cpus * times)}, "limits": dict(limits)},
        "volumeMounts": [{"name": volume["name"], "mountPath": path} for path, volume in volumes.items()],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    user = {"runAsNonRoot": True, "runAsUser": _USER, "runAsGroup": _USER, "fsGroup": _USER}
    return {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "nodeSelector": pool.selector,
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}] * bool(gpus),
        "securityContext": user
        | {"fsGroupChangePolicy": "OnRootMismatch", "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": list(volumes.values()),
    }
