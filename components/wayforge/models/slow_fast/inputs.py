"""What each system is given. Training builds these from a dataset and the policy from live state; the rest is shared.

Points are [B, 2] in the robot's present frame, and NaN where there is none.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wayforge.contracts.frames import bearing, to_body
from wayforge.contracts.language import steps_of


class SlowInput(NamedTuple):
    images: np.ndarray
    """[B, V, H, W, 3]."""
    goal: np.ndarray
    """For a task in words, the previous decision's target."""
    prior: np.ndarray
    """The ground point of the previous decision. Without one, the history and the trail are left out too."""
    trail: np.ndarray
    """[B, T, 2]: where the robot has been."""
    history: np.ndarray
    """[B, K, H, W, 3]: earlier front views."""
    tasks: Sequence[str] = ()
    """Empty if all are `point`."""
    texts: Sequence[str] = ()
    """From `slow_text`."""
    legs: np.ndarray | None = None
    """[B, 2, 2], from `leg_memory`."""


class FastInput(NamedTuple):
    images: np.ndarray
    goal: np.ndarray
    pixel: np.ndarray
    """[B, 3]: the latest decision, in its own reference views."""
    point: np.ndarray
    """That pixel on the ground, carried here by odometry."""
    reference: np.ndarray | None
    """[B, V, H, W, 3], for encoders that read it."""
    history: np.ndarray | None
    recent: np.ndarray | None = None
    """[B, K, H, W, 3]: the front views of `FastConfig.memory`."""
    passed: np.ndarray | None = None
    """[B, K, 3]: the poses that they were taken from."""
    texts: Sequence[str] = ()
    """From `fast_text`; empty if all tasks are `point`. For a task in words, `goal` is the decision's target."""


def slow_text(task: str, instruction: str, step: int, around: int) -> str:
    """A route is shown as the previous decision left it: the current step, and so many of those around it."""
    if task != "instruction":
        return instruction * (task != "point")
    steps = steps_of(instruction)
    done, coming = steps[max(step + 1 - around, 0) : step], steps[step + 1 : step + 1 + around]
    return (
        f"Done: {'. '.join(done)}. " * bool(done) + f"Current: {steps[step]}. Next: {'. '.join(coming) or 'nothing'}."
    )


def fast_text(task: str, instruction: str, step: int, reasoning: str) -> str:
    """A shop's entrance is driven to as any point is."""
    if task in ("point", "poi"):
        return "point"
    return f"{task} {steps_of(instruction)[step] if task == 'instruction' else f'{instruction} {reasoning}'}"


def leg_memory(poses: np.ndarray, began: np.ndarray, before: np.ndarray) -> np.ndarray:
    """[B, 2, 2]: where the current step began, and the direction that its turn is counted from.

    All are odometry poses [B, 3]. `before` is where the step before began, or the same as `began` for the first.
    """
    came = began[:, :2] - before[:, :2]
    heading = np.where(np.hypot(*came.T) > 0.3, bearing(came), began[:, 2]) - poses[:, 2]
    return np.stack([to_body(poses, began), np.column_stack([np.cos(heading), np.sin(heading)])], 1)
