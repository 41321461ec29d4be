"""What a kept Plan-Edit-Track trajectory costs, from the bare scene to its rows on disk."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np

from wayforge.planning.astar import route_length
from wayforge_flows.bench.request import Request
from wayforge_flows.stages.generate import Generate
from wayforge_flows.trial import conditions

PAPER = 4.8  # GPU-seconds a trajectory, for the motion alone (TANGO, Table 6). Published, and not measured here.
_EPISODES = 60


def measure(request: Request) -> list[dict]:
    """The generate stage's own shards, in test scenes. A first shard warms the process up, and is not counted."""
    sizes = f"generate={{held_out_episodes: {_EPISODES}, episodes_a_shard: {_EPISODES}}}"
    scenes = f"scenes={{train: {{generated: 2}}, test: {{generated: {_EPISODES // 3}}}}}"
    config = request.config(sizes, scenes, preset="traverse")
    with tempfile.TemporaryDirectory() as scratch:
        work, stage = Path(scratch), Generate(config, Path(scratch))
        stage.run_shard(0, work)
        started = time.process_time()
        stage.run_shard(1, work)
        seconds, rows = time.process_time() - started, json.loads((work / "1.json").read_bytes())
    kept = [route_length(np.array(json.loads(row["episode"])["route"])) for row in rows if not row["reason"]]
    case = {
        "name": f"{conditions(config)['robot']}, {len(kept)} of {len(rows)} kept",
        "unit": "s a kept 10 m trajectory",
    }
    ours = seconds / (sum(kept) / 10) if kept else float("inf")
    return [
        case
        | {"ours": ours, "peer": PAPER, "speedup": PAPER / ours, "peer_is": "the paper's GPU-seconds, as published"}
    ]
