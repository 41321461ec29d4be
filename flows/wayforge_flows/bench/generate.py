"""What a labelled tri-view costs, from the scene's seed to its row on disk."""

import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq

from wayforge_flows.config import load_config
from wayforge_flows.stages.generate import Generate

_SHARDS = {"multitask": 11, "laptop": 40}  # visits to a scene: every kind of scene comes up


def measure_generate(overrides: list[str]) -> list[dict]:
    """The generate stage's own shards. A first one warms the process up, and is not counted."""
    cases = []
    for preset, visits in _SHARDS.items():
        sizes = "rig.width=224", "rig.height=224", f"generate.episodes_a_shard={visits}"
        config = load_config(preset, overrides=["seed=7", *sizes, *overrides])[0]
        with tempfile.TemporaryDirectory() as scratch:
            work, stage = Path(scratch), Generate(config, Path(scratch))
            stage.run_shard(0, work)
            started = time.process_time()
            stage.run_shard(1, work)
            rate = pq.read_metadata(work / "1.parquet").num_rows / (time.process_time() - started)
        name = f"{config.task}, {config.rig.width} x {config.rig.height}"
        cases.append({"name": name, "ours": rate, "peer": None, "speedup": None, "unit": "tri-views a core-second"})
    return cases
