"""What every flow writes into its MLflow run."""

import os
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow
from mlflow.entities import Metric, Param

from wayforge_flows.config import FREE_FORM
from wayforge_flows.registry import Registry


def provenance() -> dict[str, str]:
    """`commit` is of the repository that the run was started in, with `-dirty` if it has uncommitted changes."""
    try:
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        commit = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        commit = os.environ.get("WAYFORGE_COMMIT") or "none"  # an image has no repository
    return {"commit": commit, "wayforge": metadata.version("wayforge")}


@contextmanager
def recorded_run(
    registry: Registry, name: str, work: Path, tags: dict, config: dict, metrics: Iterable[tuple[str, float, int]]
) -> Iterator[str]:
    """The id of an active run that holds the config and the (key, value, step) metrics."""
    experiment, now = registry.experiment(name), int(time.time() * 1000)
    # A killed attempt's run is continued, not left open beside a new one.
    earlier = registry.client.search_runs([experiment], f"tags.work = '{work.name}'")
    with mlflow.start_run(
        earlier[0].info.run_id if earlier else None, experiment, tags=tags | {"work": work.name}
    ) as run:
        params = [Param(key, str(value)) for key, value in flatten(config) if key not in run.data.params]
        registry.client.log_batch(
            run.info.run_id, [Metric(key, value, now, step) for key, value, step in metrics], params
        )
        registry.client.log_dict(run.info.run_id, config, "config.yaml")
        yield run.info.run_id


def flatten(tree: dict, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict) and key not in FREE_FORM:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
