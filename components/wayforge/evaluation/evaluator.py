"""Runs a policy through episodes in lockstep, and judges each."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal

import numpy as np

from wayforge.contracts.policy import Decision, Policy
from wayforge.contracts.robot import Body
from wayforge.planning.astar import route_length
from wayforge.render.renderer import Device
from wayforge.rollout.loop import drive
from wayforge.rollout.planar import Run, expert_pilot
from wayforge.rollout.policy_pilot import PolicyPilot
from wayforge.rollout.terms import Terms
from wayforge.tasks.site import open_site
from wayforge.tasks.task import Ending, Episode


def run_episodes(
    policy: Policy | Literal["expert"], episodes: Sequence[Episode], body: Body, terms: Terms, renderer: Device = "cpu"
) -> list[dict]:
    """A record for each episode: its outcome, its metrics, its path and its pixel goals."""
    sites = {source: open_site(source, body, renderer) for source in {episode.scene for episode in episodes}}
    runs = [Run(sites[episode.scene], episode, terms) for episode in episodes]
    pilot = None if isinstance(policy, str) else PolicyPilot(policy, terms)
    drive(runs, pilot or expert_pilot)
    return [_judge(run, pilot.decisions[run] if pilot else []) for run in runs]


def _judge(run: Run, decisions: list[tuple[int, Decision | None]]) -> dict:
    episode, poses, contact, task = run.episode, np.array(run.poses), run.robot.contact, run.task
    verdict = task.judge(Ending(poses, run.stopped, contact, run.said_absent))
    success = bool(verdict["sr"] and task.lawful and not contact and not run.error)
    endings = {
        "success": success,
        "error": run.error,
        "contact": contact,
        "violations": not task.lawful,
        "said absent": run.said_absent,
        "stopped short": run.stopped,
        "lost": task.over,
        "timeout": True,
    }
    made = [(step, own) for step, own in decisions if own and np.isfinite(own.pixel).all()]
    return {name: np.asarray(figure).item() for name, figure in verdict.items()} | {
        "episode": asdict(episode),
        "outcome": next(name for name, happened in endings.items() if happened),
        "sr": success,
        "spl": success * episode.geodesic / max(route_length(poses), episode.geodesic),
        "cr": contact,
        "violations": int(task.violations),
        "steps": len(poses) - 1,
        "error": run.error,
        "path": poses.round(3).tolist(),
        "pixels": [[step, *own.pixel.round(4).tolist()] for step, own in made],
        "targets": [own.target.round(4).tolist() if np.isfinite(own.target).all() else None for _, own in made],
        "reasoning": [own.reasoning for _, own in made],
    }
