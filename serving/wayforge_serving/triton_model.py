"""The Python-backend model behind `slow`, `fast` and `whole_body`. Only Triton can import this."""

import json
import os
from pathlib import Path
from typing import Any

import torch
import triton_python_backend_utils as backend

from wayforge.contracts.errors import InputError
from wayforge.models.checkpoint import load_policy
from wayforge_serving import wire
from wayforge_serving.repository import checkpoint_in


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        # One thread each: the two models run side by side, and results then equal the evaluator's to the last bit.
        torch.set_num_threads(int(os.environ.get("WAYFORGE_SERVING_THREADS", "1")))
        self.system = json.loads(arguments["model_config"])["name"]
        self.policy = load_policy(
            checkpoint_in(Path(arguments["model_repository"]).parent), os.environ.get("WAYFORGE_SERVING_DEVICE", "auto")
        )

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._answer(request) for request in requests]

    def _answer(self, request: Any) -> Any:
        # DLPack both ways: the backend's own numpy bridge was built for numpy 1, and corrupts tensors under numpy 2.
        tensors = {tensor.name(): torch.from_dlpack(tensor.to_dlpack()).numpy() for tensor in request.inputs()}
        try:
            if self.system == "slow":
                outputs = wire.pack_decisions(self.policy.reason(*wire.unpack(tensors)))
            elif self.system == "fast":
                outputs = wire.pack_chunks(self.policy.act(*wire.unpack(tensors)))
            else:
                outputs = wire.pack_motions(*self.policy.predict(wire.unpack_situation(tensors)))
        except (InputError, ValueError, IndexError) as error:
            return backend.InferenceResponse(error=backend.TritonError(str(error), backend.TritonError.INVALID_ARG))
        return backend.InferenceResponse(
            [backend.Tensor.from_dlpack(name, torch.from_numpy(array)) for name, array in outputs.items()]
        )
