"""A fleet against the real Triton. Requests are due on a fixed clock, and a late one counts from when it was due."""

import os
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil

from wayforge.contracts.motion import CHUNK_PERIOD
from wayforge.contracts.policy import EpisodeState
from wayforge_flows.bench.recorded import Recording, numbers_of
from wayforge_flows.bench.request import Request
from wayforge_serving.client import open_served
from wayforge_serving.loading import load_fast
from wayforge_serving.repository import write_repository
from wayforge_serving.server import triton
from wayforge_serving.tether import free_ports

ROBOTS, RATE = 16, 10  # Hz of the fast system; the slow one runs at a tenth of that
_CHECKED = 40  # steps of each robot that are replayed alone


class _Robot:
    def __init__(self, url: str, recording: Recording, number: int) -> None:
        self._url, self._recording, self._number = url, recording, number
        self.latencies, self.thoughts = list[float](), list[float]()
        self.chunks, self._known = list[np.ndarray](), list[int]()

    def drive(self, start: float, steps: int, period: float) -> None:
        planar, state, thought = self._recording.planar, EpisodeState(0), Future[Any]()
        with closing(open_served(self._url)) as policy, ThreadPoolExecutor(1) as slow:
            for step in range(steps):
                seen, due = self._recording.at(step, self._number), start + period * (step + self._number / ROBOTS)
                time.sleep(max(due - time.monotonic(), 0))
                if thought.done():
                    state.remember(thought.result()[0])
                    thought = Future()
                if planar and step % RATE == self._number % RATE:
                    thought = slow.submit(self._think, policy, seen, state, due)
                self._known.append(len(state.decisions))
                (chunk,) = policy.act([seen], [state])
                self.latencies.append(time.monotonic() - due)
                self.chunks += [numbers_of(chunk)] * (step < _CHECKED)

    def _think(self, policy: Any, seen: Any, state: EpisodeState, due: float) -> Any:
        decisions = policy.reason([seen], [state])
        self.thoughts.append(time.monotonic() - due)
        return decisions

    def crossing(self, policy: Any) -> float:
        """How far its first chunks are from those that it gets with the policy to itself."""
        state, thinker, worst = EpisodeState(0), EpisodeState(0), 0.0
        for step, served in enumerate(self.chunks):
            seen = self._recording.at(step, self._number)
            state.decisions = thinker.decisions[: self._known[step]]
            (chunk,) = policy.act([seen], [state])
            worst = max(worst, np.abs(numbers_of(chunk) - served).max())
            if self._recording.planar and step % RATE == self._number % RATE:
                thinker.remember(policy.reason([seen], [thinker])[0])
        return worst


def _load(
    repository: Path, recording: Recording, steps: int, engine: str, device: str
) -> tuple[list[_Robot], list[float]]:
    """The robots after `steps` in all, and the server's megabytes at each tenth of the way."""
    ports, period, memory = free_ports(3), 1 / RATE if recording.planar else CHUNK_PERIOD, []
    with (
        mock.patch.dict(os.environ, WAYFORGE_SERVING_ENGINE=engine),
        triton(repository, ports, repository.parent / "triton.log", device) as server,
        ThreadPoolExecutor(ROBOTS) as pool,
    ):
        robots, start = (
            [_Robot(f"grpc://127.0.0.1:{ports[1]}", recording, own) for own in range(ROBOTS)],
            time.monotonic() + 1,
        )
        drives = [pool.submit(robot.drive, start, steps // ROBOTS, period) for robot in robots]
        for tenth in range(1, 11):
            time.sleep(max(start + tenth / 10 * steps // ROBOTS * period - time.monotonic(), 0))
            memory.append(
                sum(own.memory_info().rss for own in psutil.Process(server.pid).children(recursive=True)) / 1e6
            )
        for drive in drives:
            drive.result()
    return robots, memory


def measure(request: Request) -> list[dict]:
    """The peer is the same server with the model in eager torch, for a quarter as long."""
    cases, device = [], request.config().device
    for name, checkpoint in request.checkpoints("laptop", "humanoid").items():
        local = load_fast(checkpoint, device)
        recording = Recording(local)
        steps = 10_000 if recording.planar else 960
        with tempfile.TemporaryDirectory() as scratch:
            write_repository(checkpoint, repository := Path(scratch, "models"))
            robots, memory = _load(repository, recording, steps, "auto", device)
            eager = _load(repository, recording, steps // 4, "eager", device)[0]
        for system in ("latencies", "thoughts")[: 1 + recording.planar]:
            ours, peer = (
                1000 * np.percentile([own for robot in fleet for own in getattr(robot, system)], 99)
                for fleet in (robots, eager)
            )
            label = f"{name}, {ROBOTS} robots, {'acting' if system == 'latencies' else 'reasoning'}"
            cases.append({"name": label, "ours": ours, "peer": peer, "unit": "ms at p99", "speedup": peer / ours})
        facts = {"name": f"{name}, against a robot alone", "ours": max(robot.crossing(local) for robot in robots)}
        growth = {"name": f"{name}, steps {steps} and {steps * 3 // 10}", "ours": memory[-1], "peer": memory[2]}
        cases += [
            facts | {"peer": None, "unit": "m or rad at most", "speedup": None},
            growth | {"unit": "MB", "speedup": None},
        ]
    return cases
