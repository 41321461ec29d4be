"""Plan, Edit, Track (TANGO 3.2): a reference motion becomes a demonstration only if the robot can execute it."""

from dataclasses import dataclass

import numpy as np

from wayforge.robots.g1.config import Humanoid
from wayforge.robots.g1.flaws import MOST_SINKING, MOST_SLIDE
from wayforge.rollout.demonstration import Demonstration
from wayforge.rollout.loop import drive
from wayforge.rollout.recording import record
from wayforge.rollout.terms import Terms, Variation
from wayforge.rollout.traversal import Crossing, expert_pilot
from wayforge.tasks.site import Site
from wayforge.tasks.surroundings import Surroundings
from wayforge.tasks.traverse import Traversal

_TOUCH = "{link} touches the {name} at {time} s"
_STRAYED = 0.5  # m from the goal, at the end of a tracked motion


@dataclass(frozen=True)
class Reject:
    reason: str
    detail: str


def attempt(
    site: Site, episode: Traversal, humanoid: Humanoid, terms: Terms, variation: Variation, filtered: bool = True
) -> Demonstration | Reject:
    patient = terms.model_copy(update={"step_limit": 10**6})  # the expert always stops
    run = Crossing(Surroundings(site, episode), humanoid, patient, until_touch=True)
    if not filtered:
        return record(run, variation)
    if not reference_reject(run):
        drive([run], expert_pilot)
    return reject(run) or record(run, variation)


def reference_reject(run: Crossing) -> Reject | None:
    flaws = run.flaws
    if flaws.first_touch:
        return Reject("reference collides", _TOUCH.format(**run.around.describe(flaws.first_touch)))
    if flaws.slide.max() > MOST_SLIDE or flaws.sinking.max() > MOST_SINKING:
        return Reject("out of reach", f"a foot slides {flaws.slide.max():.3f} m and sinks {flaws.sinking.max():.3f} m")
    return None


def reject(run: Crossing) -> Reject | None:
    """The Track filter: why a run of the expert may not be kept."""
    robot = run.robot
    if flawed := reference_reject(run):
        return flawed
    if robot.touches:
        return Reject("contact", _TOUCH.format(**run.around.describe(min(robot.touches.values()))))
    if robot.fell:
        return Reject("fall", f"at {robot.time:.2f} s")
    gap = np.linalg.norm(robot.frames[-1][:2] - run.episode.route[-1])
    if not run.stopped or gap > _STRAYED:
        return Reject("did not arrive", run.error or f"it ended {gap:.2f} m from the goal, at {robot.time:.1f} s")
    return None
