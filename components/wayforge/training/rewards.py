"""GRPO's rewards, and the limit on which prompts may train (ABot-N1 4.3.2 and 4.3.3)."""

import math

import numpy as np

from wayforge.contracts.cameras import UNSEEN, Rig
from wayforge.contracts.frames import bearing, wrap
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


def safety_reward(clearance: np.ndarray, safe: float, config: RewardConfig) -> np.ndarray:
    """Eq. 9, with the floor for a pixel inside an obstacle. A clearance of NaN (no pixel) costs the flat rate."""
    graded = -config.alpha * np.exp(config.beta * np.fmax(safe - clearance, 0))
    return np.where(clearance <= 0, config.floor, np.maximum(graded, config.floor))


def reward(
    pixels: np.ndarray, labels: np.ndarray, clearance: np.ndarray, rig: Rig, radius: float, config: RewardConfig
) -> np.ndarray:
    """The weighted sum, gated on format: an answer that did not parse (NaN) ranks below all that did."""
    earned = (
        config.format_weight
        + config.target_weight * target_reward(pixels, labels, rig, config)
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
