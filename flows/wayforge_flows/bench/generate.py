"""The generate stage: what a labelled tri-view costs, and how the stage scales with cores and with size."""

import re
import tempfile
import time
from multiprocessing import active_children
from pathlib import Path

import pyarrow.parquet as pq

from wayforge.machine import cores
from wayforge_flows.bench.request import Request
from wayforge_flows.stage import execute
from wayforge_flows.stages.generate import Generate

_SHARDS = {"multitask": 11, "laptop": 40}  # visits to a scene: every kind of scene comes up
_SCENES = 40  # for each core, in the smaller dataset


def measure(request: Request) -> list[dict]:
    costs = [_cost(preset, visits, request) for preset, visits in _SHARDS.items()]  # which also compiles the kernels
    (_, small), (shared, large) = (_stage(times * _SCENES * cores(), cores(), request) for times in (1, 10))
    alone, _ = _stage(10 * _SCENES * cores(), 1, request)
    return [
        *costs,
        {"name": f"{cores()} workers and one", "ours": shared, "peer": alone, "unit": "frames/s"},
        {"name": "ten times the data", "ours": large, "peer": small, "speedup": None, "unit": "MB in a worker"},
    ]


def _cost(preset: str, visits: int, request: Request) -> dict:
    """From the scene's seed to its rows on disk. A first shard warms the process up, and is not counted."""
    sizes = "rig.width=224", "rig.height=224", f"generate.episodes_a_shard={visits}"
    config = request.config("seed=7", *sizes, preset=preset)
    with tempfile.TemporaryDirectory() as scratch:
        work, stage = Path(scratch), Generate(config, Path(scratch))
        stage.run_shard(0, work)
        started = time.process_time()
        stage.run_shard(1, work)
        rate = pq.read_metadata(work / "1.parquet").num_rows / (time.process_time() - started)
    name = f"{config.task}, {config.rig.width} x {config.rig.height}"
    return {"name": name, "ours": rate, "peer": None, "speedup": None, "unit": "tri-views a core-second"}


def _stage(scenes: int, workers: int, request: Request) -> tuple[float, float]:
    """The whole stage's frames a second, and the peak megabytes of its largest worker."""
    sizes = f"scenes.train.generated={scenes}", "generate.held_out_episodes=2", f"workers={workers}"
    config, peaks = request.config("seed=7", *sizes, preset="laptop"), list[int]()

    def watch(_share: float) -> None:
        for worker in active_children():
            peaks.extend(map(int, re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())))

    with tempfile.TemporaryDirectory() as scratch:
        manifest = execute(Generate(config, Path(scratch)), watch)
    return manifest["result"]["frames"] / manifest["seconds"], max(peaks) / 1024
