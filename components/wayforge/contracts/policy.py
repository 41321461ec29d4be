"""What a policy sees, remembers and returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from wayforge.contracts.cameras import Rig

REMEMBERED_DECISIONS = 128
REMEMBERED_VIEWS = 8
NOWHERE = np.full(3, np.nan)
NOWHERE.flags.writeable = False


@dataclass(frozen=True)
class Observation:
    """All that a real robot knows at one moment."""

    time: float
    images: np.ndarray
    """[V, H, W, 3] uint8, in the rig's order."""
    odometry: np.ndarray
    """(x, y, yaw) in the odometry frame, which drifts."""
    goal: np.ndarray
    """(x, y) in the odometry frame; NaN for every task but `point`."""
    task: str = "point"
    instruction: str = ""
    """What the other tasks are told."""


@dataclass(frozen=True)
class Decision:
    """The slow system's output, with the observation that it refers to."""

    reference: Observation
    pixel: np.ndarray
    """The affordance pixel (view, u, v); see `contracts.cameras`."""
    target: np.ndarray = field(default_factory=lambda: NOWHERE)
    """The target pixel: where the object, the entrance, the person or the route's end meets the ground."""
    reasoning: str = ""
    step: int = 0
    """Of a route's instruction, the one that is being followed."""
    absent: bool = False
    """What was asked for is not there, so the robot stays where it is."""


@dataclass(frozen=True)
class ActionChunk:
    """Waypoints one control period apart, the first of them due one period after `time`."""

    time: float
    origin: np.ndarray
    """The odometry pose that the waypoints are relative to."""
    waypoints: np.ndarray
    """[H, 3]: x, y and yaw."""
    arrive: np.ndarray
    """[H] bool: stop for good at this waypoint."""
    clear: np.ndarray | None = None
    """[H] bool, from a policy that judges it: the waypoint keeps a safe gap from things and people."""


@dataclass
class EpisodeState:
    """One episode's memory. The caller owns it, so one policy serves any number of robots."""

    seed: int
    decisions: list[Decision] = field(default_factory=list)
    """Those delivered so far, oldest first."""
    scratch: dict[str, Any] = field(default_factory=dict)
    """Free for a policy's own use."""

    def remember(self, decision: Decision) -> None:
        """Add a decision. Old ones lose their images and then go, so memory and latency stay flat."""
        self.decisions.append(decision)
        del self.decisions[:-REMEMBERED_DECISIONS]
        if len(self.decisions) > REMEMBERED_VIEWS:
            old = self.decisions[-REMEMBERED_VIEWS - 1]
            blind = replace(old.reference, images=old.reference.images[:0].copy())
            self.decisions[-REMEMBERED_VIEWS - 1] = replace(old, reference=blind)


@runtime_checkable
class Policy(Protocol):
    """A navigator. Both calls are batched over episodes."""

    rig: Rig | None
    """The cameras that it needs; None if it is blind."""

    def reason(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> Sequence[Decision | None]:
        """The slow call. A policy with no slow system returns None for each episode."""

    def act(self, observations: Sequence[Observation], states: Sequence[EpisodeState]) -> Sequence[ActionChunk]:
        """The fast call. The latest decision, if any, is `state.decisions[-1]`."""
