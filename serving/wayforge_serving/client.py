"""Policies that live in Triton. They need `robot-requirements.txt`, and no torch."""

import contextlib
import importlib
import json
import os
import secrets
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.language import PLANAR_TASKS
from wayforge.contracts.motion import MotionChunk, MotionObservation
from wayforge.contracts.policy import ActionChunk, Decision, EpisodeState, Observation
from wayforge.contracts.robot import Body
from wayforge_serving import wire

_CHANNEL = [("grpc.max_reconnect_backoff_ms", 1000)]  # by default a restarted server may go unnoticed for 2 minutes
_FAILURES = InferenceServerException, OSError


@dataclass
class _Sequence:
    """One robot's episode, as one of Triton's models knows it."""

    system: str
    number: int
    latest: wire.Tensors | None = None
    """The last request that was answered."""
    decision: Decision | None = None
    """The last that the fast system was told."""


class _Served:
    """`url` is `http://host:port`, or `grpc://host:port`, which is faster and may be used from several threads."""

    systems: tuple[str, ...]

    def __init__(self, url: str, token: str | None = None, timeout: float = 120) -> None:
        scheme, _, address = url.rstrip("/").rpartition("://")
        self.url, self._grpc, self._open = url, scheme == "grpc", dict[int, _Sequence]()
        self.release = ""
        """That which gave the latest answer."""
        self._protocol: Any = importlib.import_module("tritonclient.grpc" if self._grpc else "tritonclient.http")
        self._options: dict[str, Any] = {}
        if self._grpc:
            token = token or os.environ.get("WAYFORGE_TOKEN")
            headers = {"triton-grpc-protocol-token": token} if token else None
            self._client = self._protocol.InferenceServerClient(address, channel_args=_CHANNEL)
            self._options = {"client_timeout": timeout, "headers": headers}
        else:
            self._client = self._protocol.InferenceServerClient(address, ssl=scheme == "https", network_timeout=timeout)
        try:
            config = self._client.get_model_config(self.systems[0], **self._options)
            stored = (
                config.config.parameters["wayforge"].string_value
                if self._grpc
                else config["parameters"]["wayforge"]["string_value"]
            )
            description = json.loads(stored)
        except (*_FAILURES, KeyError, ValueError) as error:
            self._client.close()
            raise InputError(
                f"no Wayforge policy for this task answers at {url} ({error}). Start one with `wayforge serve`."
            ) from error
        self.rig, self.body = Rig.from_dict(description["rig"]), Body(**description["body"])
        self.tasks = PLANAR_TASKS if description.get("speaks") else ("point",)
        self.trackers: list[str] = description.get("trackers", [])

    def forget(self, state: EpisodeState) -> None:
        """Free an episode's memory in the server now, and not when it expires."""
        self._end([sequence for system in self.systems if (sequence := state.scratch.pop(system, None))])

    def close(self) -> None:
        self._end(list(self._open.values()))
        self._client.close()

    def _end(self, sequences: list[_Sequence]) -> None:
        begun = [(own, own.latest) for own in sequences if self._open.pop(own.number, None) and own.latest]
        with contextlib.suppress(InputError):  # a server that is gone holds nothing
            self._infer(begun, end=True)

    def _sequences(self, system: str, states: Sequence[EpisodeState]) -> list[_Sequence]:
        for state in states:
            if system not in state.scratch:
                number = 1 + secrets.randbits(62)
                state.scratch[system] = self._open[number] = _Sequence(system, number)
        return [state.scratch[system] for state in states]

    def _infer(self, requests: list[tuple[_Sequence, wire.Tensors]], end: bool = False) -> list[Any]:
        try:
            answers = [self._send(sequence, tensors, end, len(requests) > 1) for sequence, tensors in requests]
            results = [answer.result() if isinstance(answer, Future) else answer for answer in answers]
        except _FAILURES as error:
            raise InputError(f"Triton at {self.url} did not answer `{requests[0][0].system}`: {error}") from error
        for (sequence, tensors), result in zip(requests, results, strict=True):
            sequence.latest, self.release = tensors, wire.unpack_text(result.as_numpy("RELEASE"))
        return results

    def _send(self, sequence: _Sequence, tensors: wire.Tensors, end: bool, together: bool) -> Any:
        inputs = [
            self._protocol.InferInput(name, (1, *own.shape), np_to_triton_dtype(own.dtype)).set_data_from_numpy(
                own[None]
            )
            for name, own in tensors.items()
        ]
        options = self._options | {"sequence_id": sequence.number, "sequence_start": not sequence.latest}
        if end and self._grpc:
            options["client_timeout"] = 2
        if not (together and self._grpc):
            return self._client.infer(sequence.system, inputs, sequence_end=end, **options)
        future = Future[Any]()

        def settle(result: Any, error: Exception | None) -> None:
            future.set_exception(error) if error else future.set_result(result)

        self._client.async_infer(sequence.system, inputs, settle, sequence_end=end, **options)
        return future


def _outputs(result: Any, *names: str) -> wire.Tensors:
    """Those that it has."""
    return {name: own[0] for name in names if (own := result.as_numpy(name)) is not None}


class TritonPolicy(_Served):
    """The slow-fast model."""

    systems = wire.SYSTEMS["slow-fast"]

    def reason(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> list[Decision]:
        results = self._infer(list(zip(self._sequences("slow", states), map(wire.pack, observations), strict=True)))
        answers = (_outputs(own, "PIXEL", "GUIDANCE", "THOUGHT") for own in results)
        return [wire.decision_of(seen, own["PIXEL"], own) for seen, own in zip(observations, answers, strict=True)]

    def act(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> list[ActionChunk]:
        sequences = self._sequences("fast", states)
        latest = [state.decisions[-1] if state.decisions else None for state in states]
        requests = [
            (own, wire.pack(seen) | (wire.pack_decision(decision) if decision and decision is not own.decision else {}))
            for own, seen, decision in zip(sequences, observations, latest, strict=True)
        ]
        chunks = []
        for sequence, decision, seen, result in zip(
            sequences, latest, observations, self._infer(requests), strict=True
        ):
            sequence.decision, flags = decision, (own > 0 for own in _outputs(result, "ARRIVE", "CLEAR").values())
            chunks.append(ActionChunk(seen.time, seen.odometry, result.as_numpy("WAYPOINTS")[0], *flags))
        return chunks


class TritonMotionPolicy(_Served):
    """The whole-body model."""

    systems = wire.SYSTEMS["whole-body"]

    def act(self, observations: Sequence[MotionObservation], states: Sequence[EpisodeState]) -> list[MotionChunk]:
        tensors = (wire.pack(seen, state.seed) for seen, state in zip(observations, states, strict=True))
        return [
            MotionChunk(
                own.as_numpy("FRAMES")[0],
                bool(own.as_numpy("STOP").item()),
                wire.unpack_text(own.as_numpy("REASONING")),
            )
            for own in self._infer(list(zip(self._sequences("whole_body", states), tensors, strict=True)))
        ]


def open_served(url: str, token: str | None = None, timeout: float = 120) -> TritonPolicy | TritonMotionPolicy:
    """Whichever kind answers at `url`."""
    try:
        return TritonPolicy(url, token, timeout)
    except InputError as error:
        if "unknown model" not in str(error):
            raise
        return TritonMotionPolicy(url, token, timeout)
