"""One robot's observations and answers as the tensors that Triton carries. Numpy alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.language import steps_of
from wayforge.contracts.motion import FRAME, MotionChunk, MotionObservation
from wayforge.contracts.policy import ActionChunk, Decision, Observation
from wayforge.contracts.robot import HORIZON
from wayforge.models.whole_body import target

Tensors = dict[str, np.ndarray]
Ports = dict[str, tuple[str, list[int]]]
"""Each tensor's type, and its shape after the batch."""
SYSTEMS = {"slow-fast": ("slow", "fast"), "whole-body": ("whole_body",)}  # Triton's models, by kind of checkpoint
_DECIDED = "DECISION", "REFERENCE"
OPTIONAL = (*_DECIDED, "TASK", "GUIDANCE", "THOUGHT")
RELEASE_LENGTH, _INSTRUCTION, _REASONING, _THOUGHT = 12, 4096, 256, 1024  # bytes


def ports(system: str, rig: Rig, speaks: bool = False) -> tuple[Ports, Ports]:
    """The inputs and the outputs."""
    images, release = ("UINT8", [len(rig.cameras), rig.height, rig.width, 3]), {"RELEASE": ("UINT8", [RELEASE_LENGTH])}
    inputs: Ports = {"TIME": ("FP64", [1]), "IMAGES": images}
    if system == "whole_body":
        inputs |= {"STATE": ("FP64", [FRAME]), "INSTRUCTION": ("UINT8", [_INSTRUCTION]), "SEED": ("INT64", [1])}
        inputs |= {"COMMITTED": ("FP64", [1 + target.LONGEST_PREFIX, FRAME]), "PREFIX": ("INT64", [1])}
        motion = {"FRAMES": ("FP64", [1 + target.HORIZON, FRAME]), "STOP": ("UINT8", [1])}
        return inputs, motion | {"REASONING": ("UINT8", [_REASONING])} | release
    inputs |= {"ODOMETRY": ("FP64", [3]), "GOAL": ("FP64", [2]), "TASK": ("UINT8", [_INSTRUCTION])}
    said: Ports = {"GUIDANCE": ("FP64", [5]), "THOUGHT": ("UINT8", [_THOUGHT])} if speaks else {}
    if system == "slow":
        return inputs, {"PIXEL": ("FP64", [3])} | said | release
    flags: Ports = {name: ("UINT8", [HORIZON]) for name in ("ARRIVE", "CLEAR")[: 1 + speaks]}
    inputs |= {"DECISION": ("FP64", [7]), "REFERENCE": images} | said
    return inputs, {"WAYPOINTS": ("FP64", [HORIZON, 3])} | flags | release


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
        if seen.task != "point":
            tensors["TASK"] = pack_text(f"{seen.task} {seen.instruction}", _INSTRUCTION)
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
        task, _, instruction = unpack_text(tensors["TASK"]).partition(" ") if "TASK" in tensors else ("point", "", "")
        return Observation(time, images, tensors["ODOMETRY"], tensors["GOAL"], task, instruction)
    if not 0 <= (prefix := tensors["PREFIX"].item()) <= target.LONGEST_PREFIX:
        raise InputError(f"at most {target.LONGEST_PREFIX} frames may be committed, not {prefix}")
    committed = tensors["COMMITTED"][: 1 + prefix]
    return MotionObservation(time, images, tensors["STATE"], unpack_text(tensors["INSTRUCTION"]), committed)


def pack_decision(decision: Decision) -> Tensors:
    """For the fast system."""
    then = decision.reference
    return {
        "DECISION": np.array([then.time, *then.odometry, *decision.pixel], float),
        "REFERENCE": then.images,
    } | _said(decision)


def _said(decision: Decision) -> Tensors:
    """GUIDANCE is the target pixel, the step, and whether the target is absent."""
    if decision.reference.task == "point":
        return {}
    thought = decision.reasoning.encode()[:_THOUGHT].decode(errors="ignore")
    return {
        "GUIDANCE": np.array([*decision.target, decision.step, decision.absent], float),
        "THOUGHT": pack_text(thought, _THOUGHT),
    }


def decision_of(seen: Observation, pixel: np.ndarray, tensors: Mapping[str, np.ndarray]) -> Decision:
    if seen.task == "point":
        return Decision(seen, pixel)
    if not {"GUIDANCE", "THOUGHT"} <= set(tensors) or not 0 <= tensors["GUIDANCE"][3] < len(steps_of(seen.instruction)):
        raise InputError(
            "a decision on a task in words needs THOUGHT, and GUIDANCE with one of the instruction's steps"
        )
    *target, step, absent = tensors["GUIDANCE"]
    return Decision(seen, pixel, np.array(target), unpack_text(tensors["THOUGHT"]), int(step), bool(absent))


def unpack_decision(tensors: Mapping[str, np.ndarray], rig: Rig) -> Decision | None:
    if not any(name in tensors for name in _DECIDED):
        return None
    if not all(name in tensors for name in _DECIDED):
        raise InputError("DECISION and REFERENCE must be sent together")
    time, pose, pixel = np.split(tensors["DECISION"], [1, 4])
    valid = all(
        np.isnan(own).all() or (-1 <= own[0] < len(rig.cameras) and (np.abs(own[1:] - 0.5) <= 0.5).all())
        for own in (pixel, tensors.get("GUIDANCE", pixel)[:3])
    )
    if not (valid and np.isfinite(pose).all()):
        raise InputError("DECISION must hold a time, a finite pose, and a pixel of one of the views")
    then: Any = unpack({**tensors, "TIME": time, "IMAGES": tensors["REFERENCE"], "ODOMETRY": pose})
    return decision_of(then, pixel, tensors)


def pack_answer(answer: Decision | ActionChunk | MotionChunk) -> Tensors:
    if isinstance(answer, Decision):
        return {"PIXEL": answer.pixel} | _said(answer)
    if isinstance(answer, ActionChunk):
        flags = {"ARRIVE": answer.arrive, "CLEAR": answer.clear}
        return {"WAYPOINTS": answer.waypoints} | {
            name: own.astype(np.uint8) for name, own in flags.items() if own is not None
        }
    stop = np.array([answer.stop], np.uint8)
    return {"FRAMES": answer.frames, "STOP": stop, "REASONING": pack_text(answer.reasoning, _REASONING)}
