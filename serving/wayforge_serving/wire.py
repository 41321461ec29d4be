"""One robot's observations and answers as the tensors that Triton carries. Numpy alone."""

from collections.abc import Mapping

import numpy as np

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.motion import FRAME, MotionChunk, MotionObservation
from wayforge.contracts.policy import ActionChunk, Decision, Observation
from wayforge.contracts.robot import HORIZON
from wayforge.models.whole_body import target

Tensors = dict[str, np.ndarray]
Ports = dict[str, tuple[str, list[int]]]
"""Each tensor's type, and its shape after the batch."""
SYSTEMS = {"slow-fast": ("slow", "fast"), "whole-body": ("whole_body",)}  # Triton's models, by kind of checkpoint
OPTIONAL = ("DECISION", "REFERENCE")
RELEASE_LENGTH, _INSTRUCTION, _REASONING = 12, 4096, 256  # bytes


def ports(system: str, rig: Rig) -> tuple[Ports, Ports]:
    """The inputs and the outputs."""
    images, release = ("UINT8", [len(rig.cameras), rig.height, rig.width, 3]), {"RELEASE": ("UINT8", [RELEASE_LENGTH])}
    inputs: Ports = {"TIME": ("FP64", [1]), "IMAGES": images}
    if system == "whole_body":
        inputs |= {"STATE": ("FP64", [FRAME]), "INSTRUCTION": ("UINT8", [_INSTRUCTION]), "SEED": ("INT64", [1])}
        inputs |= {"COMMITTED": ("FP64", [1 + target.LONGEST_PREFIX, FRAME]), "PREFIX": ("INT64", [1])}
        motion = {"FRAMES": ("FP64", [1 + target.HORIZON, FRAME]), "STOP": ("UINT8", [1])}
        return inputs, motion | {"REASONING": ("UINT8", [_REASONING])} | release
    inputs |= {"ODOMETRY": ("FP64", [3]), "GOAL": ("FP64", [2])}
    if system == "slow":
        return inputs, {"PIXEL": ("FP64", [3])} | release
    inputs |= {"DECISION": ("FP64", [7]), "REFERENCE": images}
    return inputs, {"WAYPOINTS": ("FP64", [HORIZON, 3]), "ARRIVE": ("UINT8", [HORIZON])} | release


def pack_text(text: str, length: int) -> np.ndarray:
    """UTF-8, padded with zeros. Triton's own strings crash its Python backend under numpy 2."""
    if len(encoded := text.encode()) > length:
        raise InputError(f"a text has {len(encoded)} bytes, and the limit is {length}. Shorten it.")
    return np.frombuffer(bytearray(encoded.ljust(length, b"\0")), np.uint8)


def unpack_text(tensor: np.ndarray) -> str:
    return tensor.tobytes().rstrip(b"\0").decode()


def pack(seen: Observation | MotionObservation, seed: int = 0) -> Tensors:
    tensors = {"TIME": np.array([seen.time], float), "IMAGES": seen.images}
    if isinstance(seen, Observation):
        return tensors | {"ODOMETRY": np.asarray(seen.odometry, float), "GOAL": np.asarray(seen.goal, float)}
    return tensors | {
        "STATE": np.asarray(seen.state, float),
        "INSTRUCTION": pack_text(seen.instruction, _INSTRUCTION),
        "SEED": np.array([seed], np.int64),
        "COMMITTED": np.asarray(seen.committed, float).take(np.arange(1 + target.LONGEST_PREFIX), 0, mode="clip"),
        "PREFIX": np.array([len(seen.committed) - 1], np.int64),
    }


def unpack(tensors: Mapping[str, np.ndarray]) -> Observation | MotionObservation:
    time, images = tensors["TIME"].item(), tensors["IMAGES"]
    if "GOAL" in tensors:
        return Observation(time, images, tensors["ODOMETRY"], tensors["GOAL"])
    if not 0 <= (prefix := tensors["PREFIX"].item()) <= target.LONGEST_PREFIX:
        raise InputError(f"at most {target.LONGEST_PREFIX} frames may be committed, not {prefix}")
    committed = tensors["COMMITTED"][: 1 + prefix]
    return MotionObservation(time, images, tensors["STATE"], unpack_text(tensors["INSTRUCTION"]), committed)


def pack_decision(decision: Decision) -> Tensors:
    """For the fast system."""
    then = decision.reference
    return {"DECISION": np.array([then.time, *then.odometry, *decision.pixel], float), "REFERENCE": then.images}


def unpack_decision(tensors: Mapping[str, np.ndarray], rig: Rig) -> Decision | None:
    if not any(name in tensors for name in OPTIONAL):
        return None
    if not all(name in tensors for name in OPTIONAL):
        raise InputError("DECISION and REFERENCE must be sent together")
    time, pose, pixel = np.split(tensors["DECISION"], [1, 4])
    valid = np.isnan(pixel).all() or (-1 <= pixel[0] < len(rig.cameras) and (np.abs(pixel[1:] - 0.5) <= 0.5).all())
    if not (valid and np.isfinite(pose).all()):
        raise InputError("DECISION must hold a time, a finite pose, and a pixel of one of the views")
    return Decision(Observation(time.item(), tensors["REFERENCE"], pose, tensors["GOAL"]), pixel)


def pack_answer(answer: Decision | ActionChunk | MotionChunk) -> Tensors:
    if isinstance(answer, Decision):
        return {"PIXEL": answer.pixel}
    if isinstance(answer, ActionChunk):
        return {"WAYPOINTS": answer.waypoints, "ARRIVE": answer.arrive.astype(np.uint8)}
    stop = np.array([answer.stop], np.uint8)
    return {"FRAMES": answer.frames, "STOP": stop, "REASONING": pack_text(answer.reasoning, _REASONING)}
