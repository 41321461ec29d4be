"""GRPO's prompts: recorded frames with the geometry to judge an answer, balanced by zone and by action."""

from pathlib import Path

import numpy as np

from wayforge.contracts.frames import bearing
from wayforge.data.noise import Noise
from wayforge.data.reader import Frames
from wayforge.data.task_samples import samples_of
from wayforge.models.slow_fast.answers import Answers
from wayforge.models.slow_fast.inputs import SlowInput
from wayforge.models.slow_fast.policy import SlowFastPolicy
from wayforge.training.config import RewardConfig
from wayforge.training.rewards import minimum_distance

ZONE_SHARES = (0.5, 0.3, 0.2)  # Safe, Critical, Danger
_ACTION_EDGES = np.radians([-60, -20, 20, 60])  # hard right, right, ahead, left, hard left
_BATCH = 100


class PromptPool:
    def __init__(self, dataset: Path, files: list[int], policy: SlowFastPolicy, noise: Noise) -> None:
        self.frames, self.policy = Frames(dataset, files), policy
        self._noise = noise.model_copy(update={"mirror": False})  # answers are judged in the scene as it is
        self._grounds = {
            index: self.frames.description.ground(index) for index in np.unique(self.frames["scene_index"])
        }

    def inputs(self, rows: np.ndarray, seed: list[int]) -> tuple[SlowInput, Answers]:
        """The slow system's inputs and labels."""
        return samples_of(self.frames, rows, self.policy.config, self._noise, np.random.default_rng(seed)).slow()

    def clearance(self, rows: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """The back-projected clearance of an answer to each row; NaN for one that names no pixel."""
        scenes, clearance = self.frames["scene_index"][rows], np.full(len(rows), np.nan)
        seen = pixels[:, 0] >= 0
        for scene in np.unique(scenes[seen]):
            here = np.flatnonzero(seen & (scenes == scene))
            poses, mounts = self.frames["world.pose"][rows[here]], self.frames["world.mounts"][rows[here]]
            clearance[here] = self._grounds[scene].pixel_clearance(self.frames.rig, poses, mounts, pixels[here])
        return clearance

    def balanced(self, count: int, config: RewardConfig, seed: int) -> np.ndarray:
        labels = self.frames["affordance.pixel"]
        zone = zones(self.clearance(np.arange(len(labels)), labels), self.policy.body.radius + config.safe_gap, config)
        action = np.digitize(bearing(self.frames.rig.ground_points(labels)), _ACTION_EDGES)
        return balance(zone, action, count, np.random.default_rng(seed))

    def safety(self, count: int) -> dict:
        """Greedy answers to a fixed sample of the pool. A pixel is unsafe if the robot could not stand on it."""
        rows = np.random.default_rng(0).permutation(len(self.frames))[:count]
        batches = [rows[first : first + _BATCH] for first in range(0, len(rows), _BATCH)]
        pixels = np.concatenate(
            [self.policy.slow.answer(self.inputs(batch, [index])[0]).pixel for index, batch in enumerate(batches)]
        )
        seen = pixels[:, 0] >= 0
        unsafe = int((self.clearance(rows, pixels) < self.policy.body.radius).sum())
        distances = np.linalg.norm(self.frames.rig.ground_points(pixels[seen]), axis=1)
        named = max(int(seen.sum()), 1)
        return {
            "prompts": len(rows),
            "pixels": int(seen.sum()),
            "unsafe": unsafe / named,
            "mean_distance": float(distances.sum()) / named,
        }


def zones(clearance: np.ndarray, safe: float, config: RewardConfig) -> np.ndarray:
    """0 Safe, 1 Critical, 2 Danger, or -1 past the stability limit. The transition margin is half the unsafe band."""
    least = minimum_distance(safe, config)
    return np.select([clearance <= least, clearance <= (least + safe) / 2, clearance < safe], [-1, 2, 1], 0)


def balance(zone: np.ndarray, action: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` rows, drawn so that zones stand at 5:3:2 and, within each, all actions are equally likely."""
    weights = np.zeros(len(zone))
    for number, share in enumerate(ZONE_SHARES):
        inside = zone == number
        _, which, sizes = np.unique(action[inside], return_inverse=True, return_counts=True)
        weights[inside] = share / (len(sizes) * sizes[which])
    return rng.choice(len(zone), count, p=weights / weights.sum())
