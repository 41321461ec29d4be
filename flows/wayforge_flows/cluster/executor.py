"""Runs a stage as Jobs. They outlive a flow that is killed, and the next one finds them by name."""

import contextlib
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from wayforge.contracts.errors import InputError
from wayforge.robots.g1.config import BUNDLED
from wayforge_flows.cluster.jobs import Jobs
from wayforge_flows.cluster.manifests import WORKSPACE_LABEL, Step, manifests, steps_of, workspace_label
from wayforge_flows.cluster.pod import REFUSAL, write_orders
from wayforge_flows.stage import FINALISED, Stage, unfinished


def run_as_jobs(stage: Stage, work: Path, tick: Callable[[], None]) -> None:
    cluster, work = stage.config.kubernetes, work.resolve()
    for path in (work, *(path.resolve() for path in stage.inputs() if path != BUNDLED)):
        if not path.is_relative_to(cluster.mount):
            raise InputError(
                f"Jobs cannot see {path}. Put the workspace and every input on the volume {cluster.claim}, mounted "
                f"here as it is in the pods, at {cluster.mount}."
            )
    if not (work / "attempt").exists():
        (work / "attempt").write_text(uuid.uuid4().hex)
    write_orders(stage, work)
    jobs, label = Jobs(cluster.namespace), f"{WORKSPACE_LABEL}={workspace_label(stage)}"
    with _cancellable():
        try:
            for step in steps_of(stage, stage.plan()):
                if _is_due(stage, step, work):
                    _run(jobs, label, stage, step, work, tick)
        finally:
            jobs.remove(label)


def _marker(stage: Stage, step: Step, work: Path) -> Path:
    return work / f"passed-{step.action}-{step.number}-{stage.config.ranks}-{stage.config.zero}"


def _is_due(stage: Stage, step: Step, work: Path) -> bool:
    if step.action in ("finalise", "last"):
        return not (work / FINALISED).exists()
    if step.action == "shards":
        return bool(unfinished(stage, work))
    return step.number in unfinished(stage, work) and not _marker(stage, step, work).exists()


def _run(jobs: Jobs, label: str, stage: Stage, step: Step, work: Path, tick: Callable[[], None]) -> None:
    job, *others = manifests(stage, step, work, (work / "attempt").read_text())
    name, tries = job["metadata"]["name"], 1 + stage.config.kubernetes.restarts * (step.action == "ranks")
    jobs.remove(label, but=name)  # those of an earlier config would write beside it
    failures, reached = 0, ""
    while True:
        jobs.start(job, *others)
        if not (failure := jobs.wait(name, tick)):
            return _marker(stage, step, work).touch()
        if (work / REFUSAL).exists():
            refusal = (work / REFUSAL).read_text("utf-8")
            (work / REFUSAL).unlink()
            raise InputError(refusal)
        # Only failures without a new checkpoint between them count, so a long run survives any number of preemptions.
        saved = str(sorted(work.glob("*/*/checkpoint-*/whole")))
        failures, reached = 1 + failures * (saved == reached), saved
        if failures >= tries:
            raise InputError(f"the Job {name} failed: {failure} Run the command again to resume.")
        jobs.remove(label)


@contextlib.contextmanager
def _cancellable() -> Iterator[None]:
    """SIGTERM unwinds as Ctrl-C does. Under Prefect it already does."""
    plain = threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if plain:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if plain:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
