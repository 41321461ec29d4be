"""Policies that live in Triton. They need numpy, pydantic and tritonclient, and no torch."""

import importlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.policy import ActionChunk, Decision, EpisodeState, Observation
from wayforge.contracts.robot import Body
from wayforge.models.whole_body.config import History
from wayforge.models.whole_body.memory import Navigator, Situation
from wayforge_serving import wire


class _Served:
    """`url` is `http://host:port` or `grpc://host:port`."""

    models: tuple[str, ...]

    def __init__(self, url: str) -> None:
        scheme, _, address = url.rstrip("/").rpartition("://")
        self.url, grpc = url, scheme == "grpc"
        self._protocol: Any = importlib.import_module("tritonclient.grpc" if grpc else "tritonclient.http")
        self._client = self._protocol.InferenceServerClient(address, ssl=scheme == "https")
        self._models = {}
        try:
            for name in self.models:
                config = (
                    self._client.get_model_config(name, as_json=True)["config"]
                    if grpc
                    else self._client.get_model_config(name)
                )
                self._models[name] = json.loads(config["parameters"]["wayforge"]["string_value"])
        except (InferenceServerException, OSError, KeyError) as error:
            raise InputError(
                f"no Wayforge policy for this task answers at {url} ({error}). Start one with `wayforge serve`."
            ) from error
        self.rig, self.body = Rig.from_dict(self._models[name]["rig"]), Body(**self._models[name]["body"])

    def close(self) -> None:
        self._client.close()

    def _infer(self, name: str, tensors: wire.Tensors) -> Any:
        inputs = [
            self._protocol.InferInput(key, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
            for key, array in tensors.items()
        ]
        try:
            return self._client.infer(name, inputs)
        except (InferenceServerException, OSError) as error:
            raise InputError(f"Triton at {self.url} did not answer `{name}`: {error}") from error


class TritonPolicy(_Served):
    """The slow-fast model."""

    models = "slow", "fast"

    def reason(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> list[Decision]:
        pixels = self._ask("slow", observations, states).as_numpy("PIXEL")
        return [Decision(seen, pixel) for seen, pixel in zip(observations, pixels, strict=True)]

    def act(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> list[ActionChunk]:
        result = self._ask("fast", observations, states)
        answers = zip(observations, result.as_numpy("WAYPOINTS"), result.as_numpy("ARRIVE"), strict=True)
        return [ActionChunk(seen.time, seen.odometry, waypoints, arrive > 0) for seen, waypoints, arrive in answers]

    def _ask(self, name: str, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> Any:
        return self._infer(
            name, wire.pack(observations, states, self._models[name]["decisions"], self._models[name]["views"])
        )


class TritonMotionPolicy(_Served, Navigator):
    """The whole-body model. Each episode's memory stays here, in its `EpisodeState`."""

    models = ("whole_body",)

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.history = History(**self._models["whole_body"]["history"])

    def predict(self, situation: Situation) -> tuple[np.ndarray, np.ndarray]:
        result = self._infer("whole_body", wire.pack_situation(situation))
        return result.as_numpy("FRAMES"), result.as_numpy("ARRIVED") > 0
