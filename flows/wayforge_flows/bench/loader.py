"""The training loader beside stock `LeRobotDataset`, and the share of training that waits for it."""

import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import REASON_PERIOD
from wayforge.data.reader import Stream
from wayforge.data.samples import Samples
from wayforge.data.schema import Description, image_key
from wayforge.models.checkpoint import resolve_device
from wayforge.training.session import Session
from wayforge.training.sft import new_slow_fast, share_front_end, train_fast, train_slow
from wayforge_flows.bench.request import Request
from wayforge_flows.config import RunConfig
from wayforge_flows.stage import execute
from wayforge_flows.stages.generate import Generate

_BATCHES = 20
_SIZES = "scenes.train.generated=80", "generate.held_out_episodes=2", "sft.fast.steps=100", "sft.slow.steps=100"


def measure(request: Request) -> list[dict]:
    config = request.config("seed=7", *_SIZES, preset="laptop")
    python = Path(os.environ.get("LEROBOT_PYTHON", ".venv-lerobot/bin/python"))
    if not python.exists():
        raise InputError("the peer needs its own environment. Run `make .venv-lerobot`, or set LEROBOT_PYTHON.")
    with tempfile.TemporaryDirectory() as scratch:
        execute(Generate(config, folder := Path(scratch)))
        rates = {"ours": _ours(config, folder / "dataset"), "peer": _peer(config, folder / "dataset", python)}
        return [{"name": "the slow system's samples", "unit": "samples/s"} | rates, *_waiting(config, folder)]


def _ours(config: RunConfig, dataset: Path) -> float:
    """One epoch, with the reading of its files, and with the noise and mirroring that the peer does not do."""
    started, size, rng = time.perf_counter(), config.sft.slow.batch, np.random.default_rng(0)
    stream, files = Stream(dataset, 0), Description.read(dataset).files
    firsts = range(0, sum(file["frames"] for file in files if file["split"] == "train"), size)
    for first in firsts:
        Samples(*stream.take(first, size), config.model, config.sft.noise, rng).slow()
    return len(firsts) * size / (time.perf_counter() - started)


def _peer(config: RunConfig, dataset: Path, python: Path) -> float:
    def seconds(decisions_ago: tuple[int, ...]) -> list[float]:
        return [-ago * REASON_PERIOD for ago in sorted({0, *decisions_ago}, reverse=True)]

    history = {
        image_key(config.rig.names[config.rig.front]): seconds(config.model.history),
        "observation.state": seconds((1, *config.model.trail)),
        "affordance.intent": seconds((1,)),
    }
    task = json.dumps([str(dataset), history, config.sft.slow.batch, _BATCHES])
    command = [str(python), "-I", str(Path(__file__).with_name("lerobot_peer.py")), task]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(dataset.parent / "hub")}
    return float(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout.split()[-1])


@dataclass(frozen=True)
class _Watched(Session):
    waits: list[tuple[float, float]] = field(default_factory=list)
    """When the trainer asked for each step's batches, and when it had them."""

    def train(self, trainer: Any) -> list[dict]:
        fetch = trainer.get_batch_samples

        def timed(*arguments: Any) -> Any:
            asked, batches = time.perf_counter(), fetch(*arguments)
            self.waits.append((asked, time.perf_counter()))
            return batches

        trainer.get_batch_samples = timed
        return super().train(trainer)


def _waiting(config: RunConfig, workspace: Path) -> list[dict]:
    """From the second step on: the first also reads the files."""
    datasets, cases = {workspace / "dataset": 1.0}, []
    policy = new_slow_fast(config.model, Description.read(workspace / "dataset"), datasets)
    for name, train in (("fast", train_fast), ("slow", train_slow)):
        train(policy, datasets, config.sft, session := _Watched(workspace, 0, resolve_device(config.device)))
        share_front_end(policy)
        asked, given = np.transpose(session.waits[1:])
        figures = {"ours": 100 * (given - asked).sum() / (given[-1] - asked[0]), "peer": None, "speedup": None}
        cases.append({"name": f"training the {name} system", "unit": "% spent waiting for data"} | figures)
    return cases
