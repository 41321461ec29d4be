"""Runs a whole-body policy through traverse episodes, and judges each (TANGO, Appendix D)."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal

import numpy as np

from wayforge.contracts.motion import CHUNK_PERIOD, TRACKER_RATE, MotionPolicy
from wayforge.planning.astar import route_length
from wayforge.render.renderer import Device
from wayforge.robots.g1.config import Humanoid
from wayforge.robots.g1.features import HEAD_HEIGHT, as_cues, landmarks
from wayforge.rollout.loop import drive
from wayforge.rollout.pet import reject
from wayforge.rollout.terms import Terms
from wayforge.rollout.traversal import Crossing, MotionPilot, expert_pilot
from wayforge.tasks.site import open_site
from wayforge.tasks.surroundings import NEAR_THE_ROUTE, Surroundings
from wayforge.tasks.traverse import BODY, SUCCESS_RADIUS, Traversal

FILM_RATE = 10  # Hz at which a record keeps the motion
_DUCKED, _FALLING = 1.07, TRACKER_RATE  # m for the middle of the head; steps before a fall that do not count
ROAMING = 20.0  # m beyond the route's rectangle to which the building is solid for a policy


def run_traversals(
    policy: MotionPolicy | Literal["expert"],
    episodes: Sequence[Traversal],
    humanoid: Humanoid,
    terms: Terms,
    renderer: Device = "cpu",
) -> list[dict]:
    """A record for each episode. The expert's also say what the Track filter makes of it."""
    sites = {source: open_site(source, BODY, renderer) for source in {episode.scene for episode in episodes}}
    expert = isinstance(policy, str)
    reach = NEAR_THE_ROUTE if expert else ROAMING
    runs = [
        Crossing(Surroundings(sites[episode.scene], episode, reach), humanoid, terms, late=not expert)
        for episode in episodes
    ]
    drive(runs, expert_pilot if isinstance(policy, str) else MotionPilot(policy))
    return [_judge(run) | (_filter(run) if expert else {}) for run in runs]


def _judge(run: Crossing) -> dict:
    robot, frames = run.robot, np.array(run.robot.frames)
    # Two points a second leave the gait's sway out of the path's length.
    path = np.vstack([frames[:: round(CHUNK_PERIOD * TRACKER_RATE), :2], frames[-1, :2]])
    distances = run.around.to_goal(path).tolist()
    heads = as_cues(landmarks(run.humanoid.mjcf), frames)[:, HEAD_HEIGHT]
    upright = run.stopped and not robot.fell
    success = upright and distances[-1] <= SUCCESS_RADIUS
    endings = {
        "success": success,
        "error": run.error,
        "fall": robot.fell,
        "stopped short": run.stopped,
        "timeout": True,
    }
    return {
        "episode": asdict(run.episode),
        "kinds": run.episode.kinds,
        "outcome": next(name for name, happened in endings.items() if happened),
        "sr": success,
        "spl": success * distances[0] / max(route_length(path), distances[0]),
        "ne": distances[-1],
        "osr": min(distances) <= SUCCESS_RADIUS,
        "cr": bool(robot.touches),
        "sr_1m": upright and distances[-1] <= 1,
        "falls": robot.fell,
        "untouched": success and not robot.touches,
        "ducked": bool((heads[: max(len(heads) - _FALLING * robot.fell, 0)] < _DUCKED).any()),
        "seam_jump": float(np.mean(run.seam_jumps[1:])) if run.seam_jumps[1:] else None,
        "touches": [run.around.describe(touch) for touch in robot.touches.values()],
        "error": run.error,
        "path": frames[:: TRACKER_RATE // FILM_RATE].round(3).tolist(),
    }


def _filter(run: Crossing) -> dict:
    failure = reject(run)
    return {"reference_clear": not run.flaws.first_touch, "kept": not failure, "reject": failure and asdict(failure)}
