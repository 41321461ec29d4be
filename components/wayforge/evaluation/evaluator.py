"""Runs a policy through episodes in lockstep, and judges each."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal

import numpy as np

from wayforge.contracts.policy import Policy
from wayforge.contracts.robot import Body
from wayforge.planning.astar import route_length
from wayforge.render.renderer import Device
from wayforge.rollout.loop import drive
from wayforge.rollout.planar import Run, expert_pilot
from wayforge.rollout.policy_pilot import PolicyPilot
from wayforge.rollout.terms import Terms
from wayforge.tasks.point import DETOUR, SUCCESS_RADIUS, Episode, succeeded
from wayforge.tasks.site import open_site


def run_episodes(
    policy: Policy | Literal["expert"], episodes: Sequence[Episode], body: Body, terms: Terms, renderer: Device = "cpu"
) -> list[dict]:
    """A record for each episode: its outcome, its metrics, its path and its pixel goals."""
    sites = {source: open_site(source, body, renderer) for source in {episode.scene for episode in episodes}}
    runs = [Run(sites[episode.scene], episode, terms) for episode in episodes]
    pilot = None if isinstance(policy, str) else PolicyPilot(policy, terms)
    drive(runs, pilot or expert_pilot)
    return [_judge(run, pilot.pixels[run] if pilot else []) for run in runs]


def _judge(run: Run, pixels: list[tuple[int, np.ndarray]]) -> dict:
    episode, poses, contact = run.episode, np.array(run.poses), run.robot.contact
    success = succeeded(episode, poses[-1], run.stopped, contact)
    distances = np.linalg.norm(poses[:, :2] - episode.goal, axis=1)
    endings = {
        "success": success,
        "error": run.error,
        "contact": contact,
        "stopped short": run.stopped,
        "timeout": True,
    }
    return {
        "episode": asdict(episode),
        "outcome": next(name for name, happened in endings.items() if happened),
        "sr": success,
        "spl": success * episode.geodesic / max(route_length(poses), episode.geodesic),
        "ne": float(distances[-1]),
        "osr": bool(distances.min() <= SUCCESS_RADIUS),
        "cr": contact,
        "slight_detour": episode.geodesic < DETOUR * math.dist(episode.start[:2], episode.goal),
        "steps": len(poses) - 1,
        "error": run.error,
        "path": poses.round(3).tolist(),
        "pixels": [[step, *pixel.round(4).tolist()] for step, pixel in pixels if np.isfinite(pixel).all()],
    }
