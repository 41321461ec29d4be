"""What a Job's pod runs: `python -m wayforge_flows.cluster.pod WORK ACTION NUMBER`."""

import importlib
import json
import os
import signal
import sys
from functools import partial
from pathlib import Path

from wayforge.contracts.errors import InputError
from wayforge_flows.cluster.manifests import BAD_INPUT
from wayforge_flows.config import RunConfig
from wayforge_flows.ranks import as_rank
from wayforge_flows.stage import Stage, do_finalise, do_shard, unfinished

ORDERS, REFUSAL = "orders.json", "refusal.txt"


def write_orders(stage: Stage, work: Path) -> None:
    orders = {
        "stage": [type(stage).__module__, type(stage).__name__],
        "config": stage.config.model_dump(mode="json"),
        "workspace": str(stage.workspace.resolve()),
        "folder": str(Path.cwd() if Path.cwd().is_relative_to(stage.config.kubernetes.mount) else work),
        "code": stage.code(),
    }
    (work / "ordering").write_text(json.dumps(orders))
    (work / "ordering").rename(work / ORDERS)


def _obey(work: Path, action: str, number: int) -> None:
    orders = json.loads((work / ORDERS).read_bytes())
    os.chdir(orders["folder"])
    kind = getattr(importlib.import_module(orders["stage"][0]), orders["stage"][1])
    stage = kind(RunConfig.model_validate(orders["config"]), Path(orders["workspace"]))
    if stage.code() != orders["code"]:
        raise InputError("the Job's image has other Wayforge code than the flow. Build it from this commit.")
    if action == "ranks":
        return as_rank(stage.config.device, partial(stage.run_shard, number, work))
    for index in unfinished(stage, work):
        if index % number == int(os.environ["JOB_COMPLETION_INDEX"]) if action == "shards" else index == number:
            do_shard(stage, index, work)
            print(f"shard {index} done", flush=True)
    if action in ("finalise", "last"):
        do_finalise(stage, work)


def main() -> int:
    # A container's first process ignores signals that it has no handler for.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    work = Path(sys.argv[1])
    try:
        _obey(work, sys.argv[2], int(sys.argv[3]))
    except InputError as error:
        (work / REFUSAL).write_text(str(error), "utf-8")
        return BAD_INPUT
    return 0


if __name__ == "__main__":
    sys.exit(main())
