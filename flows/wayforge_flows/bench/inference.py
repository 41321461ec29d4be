"""Accelerated inference beside eager transformers: the same checkpoint and observations, step by step in turn."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wayforge.contracts.policy import EpisodeState
from wayforge.contracts.robot import CONTROL_PERIOD, REASON_PERIOD
from wayforge.evaluation.comparison import same
from wayforge.models.checkpoint import load_policy, save_policy
from wayforge.models.slow_fast.policy import SlowFastPolicy
from wayforge.models.whole_body.policy import WholeBodyPolicy
from wayforge_flows.bench.recorded import STEPS, Recording
from wayforge_flows.bench.request import Request
from wayforge_flows.config import RunConfig
from wayforge_serving.loading import load_fast

_YOUNG, _OLD, _COMPARED = 20, 1000, 24  # steps


class _Driver:
    def __init__(self, policy: Any, recording: Recording, robot: int = 0) -> None:
        self._policy, self._recording, self._robot, self._state = policy, recording, robot, EpisodeState(0)
        self.seconds, self.actions = list[float](), list[Any]()

    def step(self) -> None:
        seen, planar = self._recording.at(len(self.seconds), self._robot), self._recording.planar
        started = time.perf_counter()
        if planar and len(self.seconds) % round(REASON_PERIOD / CONTROL_PERIOD) == 0:
            self._state.remember(self._policy.reason([seen], [self._state])[0])
        (chunk,) = self._policy.act([seen], [self._state])
        self.seconds.append(time.perf_counter() - started)
        self.actions.append(chunk)


def _in_turn(drivers: list[_Driver], steps: int, block: int) -> None:
    """In blocks, so that both meet the same load on the host, and neither runs on a cache that the other emptied."""
    for _ in range(steps // block):
        for driver in drivers:
            for _ in range(block):
                driver.step()


def _cases(name: str, checkpoint: Path, device: str, recording: Recording | None = None) -> list[dict]:
    fast, eager = load_fast(checkpoint, device), load_policy(checkpoint, device)
    recording = recording or Recording(eager)
    ours, peer = _Driver(fast, recording), _Driver(eager, recording)
    _in_turn([ours, peer], STEPS, 20)
    alike = np.mean(list(map(same, ours.actions, peer.actions)))
    mine, theirs = (1000 * np.mean(driver.seconds) for driver in (ours, peer))
    cases = [
        {"name": f"{name}, {alike:.0%} the same", "ours": mine, "peer": theirs, "unit": "ms a step", "same": alike}
    ]
    if fast.sight.backbone.is_tiny or torch.cuda.is_available():
        young, old = _Driver(fast, recording, 1), _Driver(fast, recording, 2)
        _in_turn([young], _YOUNG - _COMPARED // 2, 1)
        _in_turn([old], _OLD - _COMPARED // 2, 1)
        _in_turn([young, old], _COMPARED, 4)
        late, early = (1000 * np.mean(driver.seconds[-_COMPARED:]) for driver in (old, young))
        cases.append({"name": f"{name}, step {_OLD} and {_YOUNG}", "ours": late, "peer": early, "unit": "ms a step"})
    return [case | {"speedup": case["peer"] / case["ours"]} for case in cases]


def measure(request: Request) -> list[dict]:
    config = request.config()
    if request.preset and not request.policies:
        return _untrained(config)
    checkpoints = request.checkpoints("laptop", "humanoid")
    return [case for name, folder in checkpoints.items() for case in _cases(name, folder, config.device)]


def _untrained(config: RunConfig) -> list[dict]:
    """The config's model as it is before training, on what a tiny one sees through the same cameras."""

    def build(shape: RunConfig) -> Any:
        if config.planar:
            return SlowFastPolicy(shape.model, config.rig, config.body)
        return WholeBodyPolicy.untrained(shape.whole_body, config.humanoid.rig, config.body, [])

    torch.manual_seed(config.seed)
    with tempfile.TemporaryDirectory() as scratch:
        save_policy(build(config), Path(scratch))
        return _cases("untrained", Path(scratch), config.device, Recording(build(RunConfig()).ready("cpu")))
