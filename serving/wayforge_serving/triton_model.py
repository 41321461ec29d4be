"""The Python-backend model behind `slow`, `fast` and `whole_body`. Only Triton can import this."""

import gc
import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np
import torch
import triton_python_backend_utils as backend

from wayforge_serving import wire
from wayforge_serving.fleet import Fleet, Request
from wayforge_serving.loading import load_fast
from wayforge_serving.repository import current_release

_POLL = 0.25  # s between two looks at the repository


class TritonPythonModel:
    """It swaps releases by itself: Triton's own reloading would end every robot's sequence."""

    def initialize(self, arguments: dict[str, str]) -> None:
        sys.setswitchinterval(2e-4)  # so that loading a release does not hold up the robots
        config = json.loads(arguments["model_config"])
        self._system, self._repository = config["name"], Path(arguments["model_repository"]).parent
        self._release = current_release(self._repository)
        idle = json.loads(config["parameters"]["wayforge"]["string_value"])["idle"]
        self._fleet, self._lock = Fleet(self._load(self._release), self._system, idle), threading.Lock()
        self._families = [
            backend.MetricFamily(name=name, description=meaning, kind=kind)
            for name, meaning, kind in (
                ("wayforge_robots", "Robots whose memory is held", backend.MetricFamily.GAUGE),
                ("wayforge_swaps", "Releases loaded while serving", backend.MetricFamily.COUNTER),
                ("wayforge_failed_swaps", "Releases that could not be loaded", backend.MetricFamily.COUNTER),
            )
        ]
        self._robots, self._swaps, self._failures = (own.Metric({"model": self._system}) for own in self._families)
        gc.freeze()  # a full collection over torch's and transformers' objects takes 100 ms
        self._closing, self._keeper = threading.Event(), threading.Thread(target=self._keep, daemon=True)
        self._keeper.start()

    def finalize(self) -> None:
        self._closing.set()
        self._keeper.join()

    def execute(self, requests: list[Any]) -> list[Any]:
        with self._lock:
            answers, release = self._fleet.answer(list(map(_unpacked, requests))), self._release.name
        return [_response(answer, release) for answer in answers]

    def _load(self, release: Path) -> Any:
        return load_fast(release / "checkpoint", os.environ.get("WAYFORGE_SERVING_DEVICE", "auto"), release / "graphs")

    def _keep(self) -> None:
        tried, counted = self._release, 0
        while not self._closing.wait(_POLL):
            with self._lock:
                self._fleet.expire()
            if counted != (counted := len(self._fleet)):
                self._robots.set(counted)
            try:
                if tried != (tried := current_release(self._repository)):
                    self._swap(tried)
            except Exception as error:
                backend.Logger.log_error(f"{self._system} keeps release {self._release.name}: {error}")
                self._failures.increment(1)

    def _swap(self, release: Path) -> None:
        policy = self._load(release)
        with self._lock:
            old, self._fleet.policy, self._release = self._fleet.policy, policy, release
        # The first release is frozen, so its cycles would never be collected. Its weights must go all the same.
        for graph in old.graphs.values():
            graph.network.to("meta")
            del graph.engine
        self._swaps.increment(1)


# DLPack both ways: the backend's own numpy bridge was built for numpy 1, and corrupts tensors under numpy 2.
def _unpacked(request: Any) -> Request:
    tensors = {own.name(): torch.from_dlpack(own.to_dlpack()).numpy()[0].copy() for own in request.inputs()}
    start, end = backend.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START, backend.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END
    return Request(request.correlation_id(), tensors, bool(request.flags() & start), bool(request.flags() & end))


def _response(answer: wire.Tensors | Exception, release: str) -> Any:
    if isinstance(answer, Exception):
        return backend.InferenceResponse(error=backend.TritonError(str(answer), backend.TritonError.INVALID_ARG))
    tensors = answer | {"RELEASE": wire.pack_text(release, wire.RELEASE_LENGTH)}
    return backend.InferenceResponse(
        [backend.Tensor.from_dlpack(name, torch.from_numpy(np.array([own]))) for name, own in tensors.items()]
    )
