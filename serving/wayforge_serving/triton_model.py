"""Each model's `model.py`: it relays Triton's batches to a `wayforge_serving.worker`.

The Python backend is built for older Pythons than Wayforge's, so this file is copied whole, and needs numpy alone.
"""

import json
import os
import shlex
import subprocess
import threading
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as backend

_METRICS = {
    "robots": ("Robots whose memory is held", "GAUGE"),
    "swaps": ("Releases loaded while serving", "COUNTER"),
    "failed_swaps": ("Releases that could not be loaded", "COUNTER"),
}


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        config, self._closing = json.loads(arguments["model_config"]), False
        (self._batches, batches), (self._news, news) = Pipe(), Pipe(duplex=False)
        with batches, news:
            pipes = batches.fileno(), news.fileno()
            command = [*shlex.split(os.environ.get("WAYFORGE_PYTHON", "python3")), "-Pm", "wayforge_serving.worker"]
            self._worker = subprocess.Popen([*command, *map(str, pipes)], pass_fds=pipes)
        idle = json.loads(config["parameters"]["wayforge"]["string_value"])["idle"]
        self._batches.send((str(Path(arguments["model_repository"]).parent), config["name"], idle))
        if failure := self._batches.recv():
            raise backend.TritonModelException(failure)
        self._families = {
            name: backend.MetricFamily(
                name=f"wayforge_{name}", description=meaning, kind=getattr(backend.MetricFamily, kind)
            )
            for name, (meaning, kind) in _METRICS.items()
        }
        self._metrics = {name: family.Metric({"model": config["name"]}) for name, family in self._families.items()}
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def finalize(self) -> None:
        self._closing = True
        self._worker.kill()
        self._worker.wait()
        self._listener.join()

    def execute(self, requests: list[Any]) -> list[Any]:
        self._batches.send(list(map(_unpacked, requests)))
        return list(map(_response, self._batches.recv()))

    def _listen(self) -> None:
        try:
            while True:
                name, value = self._news.recv()
                if name == "robots":
                    self._metrics[name].set(value)
                else:
                    self._metrics[name].increment(1)
                    (backend.Logger.log_info if name == "swaps" else backend.Logger.log_error)(value)
        except EOFError:
            if not self._closing:
                os._exit(1)  # Triton watches this process, and not the worker


# DLPack both ways: the backend's own numpy bridge was built for numpy 1, and corrupts tensors under numpy 2.
def _unpacked(request: Any) -> tuple:
    tensors = {own.name(): np.from_dlpack(own)[0].copy() for own in request.inputs()}
    start, end = backend.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START, backend.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END
    return request.correlation_id(), tensors, bool(request.flags() & start), bool(request.flags() & end)


def _response(answer: dict[str, np.ndarray] | str) -> Any:
    if isinstance(answer, str):
        return backend.InferenceResponse(error=backend.TritonError(answer, backend.TritonError.INVALID_ARG))
    return backend.InferenceResponse(
        [backend.Tensor.from_dlpack(name, np.array([own])) for name, own in answer.items()]
    )
