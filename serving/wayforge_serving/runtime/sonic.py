"""The G1's reference as the ZMQ stream that SONIC's deployment stack subscribes to."""

import json
import math

import numpy as np
import zmq

from wayforge.contracts.motion import TRACKER_RATE
from wayforge_serving.runtime.motion import Reference

_HEADER = 1280  # bytes
_TYPES = {"f32": "<f4", "i64": "<i8", "u8": "u1"}
_ISAAC_ORDER = np.array(
    [0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15, 22, 4, 10, 16, 23, 5, 11, 17, 24, 18, 25, 19, 26, 20, 27, 21, 28]
)


def _message(topic: str, **fields: tuple[str, np.ndarray]) -> bytes:
    described = [{"name": name, "dtype": kind, "shape": array.shape} for name, (kind, array) in fields.items()]
    header = json.dumps({"v": 1, "endian": "le", "count": 1, "fields": described}).encode().ljust(_HEADER, b"\0")
    return b"".join(
        [topic.encode(), header, *(array.astype(_TYPES[kind]).tobytes() for kind, array in fields.values())]
    )


class Sonic:
    """An output for `Runtime`. SONIC takes no root position, so it follows the gait and the heading alone."""

    tracker = "SONIC"

    def __init__(self, address: str = "tcp://127.0.0.1:5556") -> None:
        self._socket: zmq.Socket = zmq.Context.instance().socket(zmq.PUB)
        self._first, self._engaging = math.inf, False
        # A subscriber that falls behind must lose references, and not be given old ones.
        self._socket.set(zmq.SNDHWM, 2)
        self._socket.set(zmq.LINGER, 0)
        self._socket.bind(address)
        self.address: str = self._socket.get_string(zmq.LAST_ENDPOINT)

    def engage(self) -> None:
        """Start SONIC's control with the next reference. It is never told to stop, since that drops the robot."""
        self._engaging = True

    def __call__(self, reference: Reference) -> None:
        self._first = min(self._first, reference.time)
        angles, index = reference.frames[:, 7 + _ISAAC_ORDER], round((reference.time - self._first) * TRACKER_RATE)
        self._socket.send(
            _message(
                "pose",
                joint_pos=("f32", angles),
                joint_vel=("f32", TRACKER_RATE * np.gradient(angles, axis=0)),
                body_quat=("f32", reference.frames[:, 3:7]),
                frame_index=("i64", index + np.arange(len(angles))),
            )
        )
        if self._engaging:
            self._engaging, flags = False, {"start": 1, "stop": 0, "planner": 0}
            self._socket.send(_message("command", **{name: ("u8", np.array([on])) for name, on in flags.items()}))

    def close(self) -> None:
        self._socket.close()
