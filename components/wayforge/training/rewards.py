"""GRPO's rewards, and the limit on which prompts may train (ABot-N1 4.3.2 and 4.3.3)."""

import math
from collections.abc import Sequence

import numpy as np

from wayforge.contracts.cameras import UNSEEN, Rig
from wayforge.contracts.frames import bearing, wrap
from wayforge.models.slow_fast.answers import Answers
from wayforge.tasks.cases import task_class
from wayforge.training.config import RewardConfig


def target_reward(pixels: np.ndarray, labels: np.ndarray, rig: Rig, config: RewardConfig) -> np.ndarray:
    """exp(-|p - p*|^2 / scale) in the label's view; a penalty for naming no pixel where there is one to name.

    Neighbouring views overlap, so across two views the horizontal error is the difference in bearing.
    """
    turn = wrap(bearing(rig.ground_points(pixels)) - bearing(rig.ground_points(labels))) / rig.cameras[rig.front].fov
    both_seen = (pixels[:, 0] >= 0) & (labels[:, 0] >= 0)
    across = np.where(both_seen & (pixels[:, 0] == labels[:, 0]), pixels[:, 1] - labels[:, 1], turn)
    down = np.where(both_seen, pixels[:, 2] - labels[:, 2], 0) * config.row_weight
    withheld = (pixels[:, 0] == UNSEEN) & (labels[:, 0] != UNSEEN)
    return np.where(withheld, -config.missing_penalty, np.exp(-(across**2 + down**2) / config.target_scale))


def task_reward(tasks: Sequence[str], said: Answers, labels: Answers, rig: Rig, config: RewardConfig) -> np.ndarray:
    """Our extension to the tasks in words: how near the target is on the ground, by each task's own spread.

    The spread grows with distance, as a pixel does. It is 0 for a wrong step or a wrong claim of absence, and NaN
    for point goal.
    """
    points, wanted = rig.ground_points(said.target), rig.ground_points(labels.target)
    spread = np.array([task_class(task).target_spread for task in tasks]) * np.fmax(np.hypot(*wanted.T) / 3, 1)
    named, due = np.isfinite(said.target[:, 0]), np.isfinite(labels.target[:, 0])
    near = np.exp(-np.sum((points - wanted) ** 2, 1) / spread**2)
    earned = np.select([named & due, due, named], [near, -config.missing_penalty, 0], 1)
    earned = np.where((said.absent == labels.absent) & (said.advance == labels.advance), earned, np.minimum(earned, 0))
    return np.where(np.equal(tasks, "point"), np.nan, earned)


def safety_reward(clearance: np.ndarray, safe: float, config: RewardConfig) -> np.ndarray:
    """Eq. 9, with the floor for a pixel inside an obstacle. A clearance of NaN (no pixel) costs the flat rate."""
    graded = -config.alpha * np.exp(config.beta * np.fmax(safe - clearance, 0))
    return np.where(clearance <= 0, config.floor, np.maximum(graded, config.floor))


def reward(
    pixels: np.ndarray, labels: np.ndarray, clearance: np.ndarray, rig: Rig, radius: float, config: RewardConfig,
    own: np.ndarray | float = np.nan,
) -> np.ndarray:  # fmt: skip
    """The weighted sum, gated on format: an answer that did not parse (NaN) ranks below all that did.

    Where a task has a reward of its `own`, that is half of the target term.
    """
    aligned = target_reward(pixels, labels, rig, config)
    earned = (
        config.format_weight
        + config.target_weight * np.where(np.isnan(own), aligned, (aligned + own) / 2)
        + config.safety_weight * safety_reward(clearance, radius + config.safe_gap, config)
    )
    return np.where(np.isnan(pixels[:, 0]), config.floor - config.missing_penalty, earned)


def minimum_distance(safe: float, config: RewardConfig) -> float:
    """d_min: the clearance below which the safety term's variance would drown the target's (eq. 10 and 11).

    With x = w_o sigma_safety and t = w_t sigma_target, the bound is x^2 - 2 rho t x <= t^2 (1 - gamma) / gamma.
    """
    target = config.target_weight * config.target_spread
    most = target * (config.conflict + math.sqrt(config.conflict**2 + (1 - config.stability) / config.stability))
    slope_at_safe = config.safety_weight * config.alpha * config.beta * config.clearance_spread
    return min(safe - math.log(most / slope_at_safe) / config.beta, safe)
