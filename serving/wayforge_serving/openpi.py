"""A policy over openpi's websocket protocol: msgpack both ways, one connection a robot, and no Triton."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict
from http import HTTPStatus
from typing import Any

import msgpack
import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import Response, ServerConnection

from wayforge.contracts.errors import InputError
from wayforge.contracts.motion import CHUNK_FRAMES, FRAME, MOTION_RATE, MotionObservation
from wayforge.contracts.policy import EpisodeState, Observation, Policy
from wayforge.contracts.robot import CONTROL_PERIOD, REASON_PERIOD
from wayforge_serving.access import websocket_server

_SLACK = 2**16  # bytes of a message beyond its images


def _encode(array: np.ndarray) -> dict:
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}


def _decode(fields: dict) -> Any:
    if b"__ndarray__" in fields:
        return np.frombuffer(fields[b"data"], np.dtype(fields[b"dtype"])).reshape(fields[b"shape"]).copy()
    return fields[b"data"] if b"__npgeneric__" in fields else fields


def _numbers(given: dict, key: str, shape: tuple[int, ...]) -> np.ndarray:
    if (numbers := np.asarray(given[key], float)).shape != shape:
        raise InputError(f"`{key}` must have the shape {shape}, not {numbers.shape}")
    return numbers


class _Robot:
    """A new prompt or goal, or `reset`, starts a new episode."""

    def __init__(self, service: "_Service") -> None:
        self._service, self._policy, self._task = service, service.policy, None

    def infer(self, given: dict) -> dict:
        planar = isinstance(self._policy, Policy)
        images = np.stack([given["images"][name] for name in self._policy.rig.names])
        kind = given.get("task", "point") if planar else "traverse"
        task: Any = (kind, _numbers(given, "goal", (2,)).tolist() if kind == "point" else given["prompt"])
        if given.get("reset") or task != self._task:
            self._task, self._state = task, EpisodeState(0)
            self._thought: Future | None = None
        now = float(given.get("time", time.monotonic()))
        if planar:
            told = (np.array(task[1]),) if kind == "point" else (np.full(2, np.nan), *task)
            return self._waypoints(Observation(now, images, _numbers(given, "state", (3,)), *told))
        state = _numbers(given, "state", (FRAME,))
        committed = np.asarray(given.get("committed", state[None]), float).reshape(-1, FRAME)
        with self._service.acting:
            (chunk,) = self._policy.act([MotionObservation(now, images, state, task[1], committed)], [self._state])
        return {"actions": chunk.frames[1:], "stop": chunk.stop, "reasoning": chunk.reasoning}

    def _waypoints(self, seen: Observation) -> dict:
        """Only the first answer waits for the slow system."""
        state = self._state
        if not self._thought and (not state.decisions or abs(seen.time - self._asked) >= REASON_PERIOD):
            self._thought = self._service.reasoning.submit(self._policy.reason, [seen], [state])
            self._asked: float = seen.time
        if self._thought and (self._thought.done() or not state.decisions):
            thought, self._thought = self._thought, None
            state.remember(thought.result()[0])
        with self._service.acting:
            (chunk,) = self._policy.act([seen], [state])
        latest = state.decisions[-1]
        said = {"target": latest.target, "reasoning": latest.reasoning, "absent": latest.absent}
        return {"actions": chunk.waypoints, "arrive": chunk.arrive, "pixel": latest.pixel} | (
            said if seen.task != "point" else {}
        )


class _Service:
    def __init__(self, policy: Any) -> None:
        self.policy, self.acting, self.reasoning = policy, threading.Lock(), ThreadPoolExecutor(1)

    def talk(self, connection: ServerConnection) -> None:
        robot, planar = _Robot(self), isinstance(self.policy, Policy)
        rate, executed = (1 / CONTROL_PERIOD, 1) if planar else (MOTION_RATE, CHUNK_FRAMES)
        with suppress(ConnectionClosed):
            connection.send(msgpack.packb({"rig": asdict(self.policy.rig), "rate": rate, "action_horizon": executed}))
            for message in connection:
                connection.send(self._reply(robot, message))

    def _reply(self, robot: _Robot, message: str | bytes) -> str | bytes:
        """By the protocol, text is an error."""
        started = time.monotonic()
        try:
            answer = robot.infer(msgpack.unpackb(message, object_hook=_decode))
        except KeyError as error:
            return f"the observation lacks {error}"
        except Exception as error:
            return f"the observation cannot be used: {error}"
        timing = {"server_timing": {"infer_ms": 1000 * (time.monotonic() - started)}}
        return msgpack.packb(answer | timing, default=_encode)


def openpi_server(
    policy: Any, host: str = "127.0.0.1", port: int = 8000, token: str | None = None
) -> AbstractContextManager[int]:
    """Serves until it is left, and yields its port."""

    def health(connection: ServerConnection, path: str) -> Response | None:
        return connection.respond(HTTPStatus.OK, "OK\n") if path == "/healthz" else None

    size = 3 * len(policy.rig.cameras) * policy.rig.height * policy.rig.width
    # Generous, so that images of the wrong size get a message. Far larger ones only end the connection.
    return websocket_server(_Service(policy).talk, health, host, port, token, max_size=max(4 * size, 2**24) + _SLACK)
