"""A planar policy as an agent of the evaluator's point-goal and POI tasks."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import between
from wayforge.contracts.policy import ActionChunk, Decision, EpisodeState, Observation, Policy
from wayforge.contracts.robot import CONTROL_PERIOD, HORIZON, REASON_PERIOD, Body
from wayforge.evaluation.abot.cameras import Resampler
from wayforge.models.manifest import TASKS, read_manifest

_BLIND = np.zeros((0, 0, 0, 3), np.uint8)


@dataclass(frozen=True)
class Prediction:
    waypoint: np.ndarray
    """[1, 2]: metres to the right and to the front. That is how the evaluator reads it, whatever its docs say."""
    directions: np.ndarray
    """[1, 2]: the new heading's components to the front and to the left."""
    arrive: bool
    extra: dict = field(default_factory=dict)


class Agent:
    """It reads the images, its own pose as odometry, and either the POI's name or the first `target_position`.

    It answers with one waypoint, `stride` control periods on. Given several, the evaluator would jump to any that
    lies at the goal. `arrive_threshold` is only there because the evaluator's POI runner passes it.
    """

    def __init__(
        self, checkpoint: str | Path | Policy, stride: int = 2, device: str = "cpu", arrive_threshold: float = 0.0
    ) -> None:
        if not isinstance(stride, int) or not 1 <= stride <= HORIZON:
            raise InputError(f"stride is the control periods in a step, from 1 to {HORIZON}, and not {stride!r}.")
        self.policy = checkpoint if isinstance(checkpoint, Policy) else _load(Path(checkpoint), device)
        self._stride, self._body = stride, getattr(self.policy, "body", Body())
        self._resample = Resampler(self.policy.rig) if self.policy.rig else None
        self.reset()

    def reset(self) -> None:
        self._state, self._steps, self._reason_at = EpisodeState(0), 0, 0.0
        self._in_flight: Decision | None = None

    def predict(self, observation: Any) -> Prediction:
        seen = self._observe(observation)
        self._reason(seen)
        self._steps += 1
        return self._step(self.policy.act([seen], [self._state])[0])

    def _observe(self, given: Any) -> Observation:
        pose, shop = np.array([*given.position[:2], given.heading], float), getattr(given, "poi_name", None)
        if not self._steps:
            self._start = pose
            # A POI observation has a `target_position` too, which would give the answer away.
            self._goal = np.array(given.target_position, float) if shop is None else np.full(2, np.nan)
        time = self._steps * self._stride * CONTROL_PERIOD
        images = self._resample(given.images) if self._resample else _BLIND
        told = ("point", "") if shop is None else ("poi", f"Go to {shop}.")
        return Observation(time, images, between(self._start, pose), self._goal, *told)

    def _reason(self, seen: Observation) -> None:
        """As in Wayforge's own loop, every decision but the first arrives a step late."""
        self._deliver()
        if seen.time >= self._reason_at:
            self._reason_at += REASON_PERIOD
            self._in_flight = self.policy.reason([seen], [self._state])[0]
        if not self._steps:
            self._deliver()

    def _deliver(self) -> None:
        if self._in_flight:
            self._state.remember(self._in_flight)
        self._in_flight = None

    def _step(self, chunk: ActionChunk) -> Prediction:
        """The evaluator teleports, so the robot's speed limits are kept here."""
        arrive = chunk.arrive[: self._stride]
        front, left, turn = chunk.waypoints[arrive.argmax() if arrive.any() else len(arrive) - 1].tolist()
        seconds = self._stride * CONTROL_PERIOD
        share = min(self._body.max_speed * seconds / max(math.hypot(front, left), 1e-9), 1)
        turn = np.clip(turn, -self._body.max_turn_rate * seconds, self._body.max_turn_rate * seconds)
        return Prediction(
            share * np.array([[-left, front]]), np.array([[np.cos(turn), np.sin(turn)]]), bool(arrive.any())
        )


def _load(checkpoint: Path, device: str) -> Policy:
    if TASKS[read_manifest(checkpoint)["model"]] == "traverse":
        raise InputError(f"{checkpoint} is a whole-body model, and the evaluator moves a point. Give a planar one.")
    from wayforge.models.checkpoint import load_policy

    return load_policy(checkpoint, device)
