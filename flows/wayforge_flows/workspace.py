"""A run's folder: one writer at a time, and its summary."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from wayforge.contracts.errors import InputError
from wayforge.files import replacing
from wayforge.tasks.cases import CASES


@contextmanager
def claimed(workspace: Path) -> Iterator[None]:
    """Re-entrant. The kernel releases the lock when its holder dies, so a killed run never blocks the next."""
    (workspace / ".work").mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(workspace.resolve() / ".work/lock", timeout=1, thread_local=False, is_singleton=True).acquire()
    except Timeout as error:
        raise InputError(f"another run is using {workspace}. Wait for it, or choose another --workspace.") from error
    with held:
        yield


def publish(workspace: Path, name: str, text: str) -> None:
    with replacing(workspace / name) as file:
        file.write_text(text, "utf-8")


def write_summary(workspace: Path, manifests: dict[str, dict], conditions: dict, checkpoints: dict[str, str]) -> dict:
    """`checkpoints` are the folders that hold each one that the gate may choose."""
    results = {name: manifest["result"] for name, manifest in manifests.items()}
    chosen, scores = results["gate"]["chosen"] if "gate" in results else "expert", results["report"]["scores"]
    headlines = (
        {conditions["task"]: scores[chosen]}
        if chosen in scores
        else {name: scores[name] for name in CASES if name in scores}
    )
    summary = {
        "policy": "expert",
        "dataset": str(workspace.resolve() / "dataset"),
        "evaluation": {name: score | conditions for name, score in headlines.items()},
        "seconds": {name: manifest["seconds"] for name, manifest in manifests.items()},
        "reused": [name for name, manifest in manifests.items() if manifest["reused"]],
        "generated": results["generate"],
        "comparisons": scores,
    }
    if chosen != "expert":
        summary |= {
            "policy": str(workspace.resolve() / checkpoints[chosen] / "policy"),
            "registry": results["register"],
            "triton": results.get("drive", {"unavailable": "no version is champion, so there is nothing to serve"}),
        }
    summary |= {key: results["report"][key] for key in ("logs", "robustness") if results["report"].get(key)}
    if "posttrain" in results:
        summary["pixel_safety"] = results["posttrain"]["safety"]
    publish(workspace, "report.html", (workspace / "evaluation/report.html").read_text("utf-8"))
    publish(workspace, "summary.json", json.dumps(summary, indent=1))
    return summary
