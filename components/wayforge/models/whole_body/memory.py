"""What a whole-body policy remembers of an episode, and what it asks its model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.motion import FRAME, MotionChunk, MotionObservation, planar
from wayforge.contracts.policy import EpisodeState
from wayforge.models.whole_body.config import History
from wayforge.models.whole_body.target import LONGEST_PREFIX, PATCH

HALTING = 5  # chunks from a walk to a standstill
_GOLDEN = (5**0.5 - 1) / 2


class Situation(NamedTuple):
    """A batch of the model's inputs. Training builds it from a dataset, and `Navigator` from live episodes."""

    instructions: Sequence[str]
    images: np.ndarray
    """[B, F, V, H, W, 3]: the present views, then remembered ones, newest first."""
    ages: np.ndarray
    """[B, F]: how many chunks ago each was seen, or -1 for an empty slot."""
    state: np.ndarray
    """[B, FRAME]: of this, only the joints and the tilt are read."""
    committed: np.ndarray
    """[B, 1 + LONGEST_PREFIX, FRAME]: the reference from now on, of which `prefix` [B] frames after the first hold."""
    prefix: np.ndarray
    trail: np.ndarray
    """[B, T, 4]: the planar pose and height of each chunk's anchor, newest first, padded with NaN."""
    halting: np.ndarray
    seeds: np.ndarray


def sample_history(kept: Sequence[int], now: int, history: History) -> list[int]:
    """Which of the frames `kept` so far, oldest first, stay in the context at frame `now`.

    The paper keeps frame t if a uniform draw is under P(t). Keeping those with the highest P(t) over their draw does
    the same with a hard budget. Each frame's draw is fixed, so a frame that has been dropped is never needed again.
    """
    times = np.array(kept, int) + 1
    chances = (1 - history.floor) * np.exp(history.recency * (times - now - 1) / (now + 1)) + history.floor
    return sorted((times[np.argsort(times * _GOLDEN % 1 / chances)] - 1)[: len(history.slots) - 1].tolist())


@cache
def history_ages(history: History, frames: int) -> np.ndarray:
    """[frames, F]: `Situation.ages` at each frame of an episode."""
    ages, kept = np.full((frames, len(history.slots)), -1), list[int]()
    for now in range(frames):
        kept = [*sample_history(kept, now, history), now]
        ages[now, : len(kept)] = now - np.array(kept[::-1])
    return ages


def anchor_of(frames: np.ndarray) -> np.ndarray:
    return np.concatenate([planar(frames), frames[..., 2:3]], -1)


@dataclass(frozen=True)
class _Memory:
    views: dict[int, np.ndarray]
    trail: np.ndarray
    halted: int = 0
    """Chunks since it decided to stop."""


class Navigator(ABC):
    """A `MotionPolicy` around a model that keeps no state."""

    rig: Rig
    history: History

    @abstractmethod
    def predict(self, situation: Situation) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """Chunks [B, 1 + HORIZON, FRAME]; whether each robot has arrived; and what it believes, in words."""

    def act(self, observations: Sequence[MotionObservation], states: Sequence[EpisodeState]) -> list[MotionChunk]:
        memories = [self._remember(seen, state) for seen, state in zip(observations, states, strict=True)]
        slots, longest = len(self.history.slots), max(len(memory.trail) for memory in memories)
        situation = Situation(
            [seen.instruction for seen in observations],
            np.zeros((len(states), slots, *observations[0].images.shape), np.uint8),
            np.full((len(states), slots), -1),
            np.array([seen.state for seen in observations], float),
            np.array([seen.committed.take(np.arange(1 + LONGEST_PREFIX), 0, mode="clip") for seen in observations]),
            np.array([len(seen.committed) - 1 for seen in observations]),
            np.full((len(states), longest, 4), np.nan),
            np.array([memory.halted > 0 for memory in memories]),
            np.array([state.seed for state in states]),
        )
        for robot, memory in enumerate(memories):
            situation.trail[robot, : len(memory.trail)] = memory.trail
            for slot, (frame, views) in enumerate(reversed(memory.views.items())):
                situation.images[robot, slot], situation.ages[robot, slot] = views, len(memory.trail) - 1 - frame
        chunks, arrived, beliefs = self.predict(situation)
        for state, memory, there in zip(states, memories, arrived, strict=True):
            state.scratch["whole-body"] = _Memory(
                memory.views, memory.trail, memory.halted + bool(there or memory.halted)
            )
        return [
            MotionChunk(chunk, memory.halted >= HALTING, belief)
            for chunk, memory, belief in zip(chunks, memories, beliefs, strict=True)
        ]

    def _remember(self, seen: MotionObservation, state: EpisodeState) -> _Memory:
        self.rig.check(seen.images)
        if (len(seen.committed) - 1) % PATCH or len(seen.committed) > 1 + LONGEST_PREFIX:
            raise InputError(
                f"this model allows for a latency of 0, 0.1, 0.2 or 0.3 s, not {len(seen.committed) - 1} frames"
            )
        if np.shape(seen.state) != (FRAME,) or not (
            np.isfinite(seen.state).all() and np.isfinite(seen.committed).all()
        ):
            raise InputError(f"the state and each committed frame must be {FRAME} finite numbers")
        past = state.scratch.get("whole-body", _Memory({}, np.zeros((0, 4))))
        views = {frame: past.views[frame] for frame in sample_history(list(past.views), len(past.trail), self.history)}
        trail = np.vstack([anchor_of(seen.committed[0]), past.trail])
        return _Memory(views | {len(past.trail): seen.images.copy()}, trail, past.halted)
