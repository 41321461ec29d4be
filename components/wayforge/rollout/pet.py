"""Plan, Edit, Track (TANGO 3.2): a reference motion becomes a demonstration only if the robot can execute it."""

from dataclasses import dataclass

import numpy as np

from wayforge.contracts.frames import between
from wayforge.contracts.motion import CHUNK_FRAMES, moved
from wayforge.robots.g1.appearance import head_views, photograph
from wayforge.robots.g1.config import Humanoid
from wayforge.robots.g1.flaws import MOST_SINKING, MOST_SLIDE
from wayforge.rollout.demonstration import Demonstration, vary_cameras
from wayforge.rollout.loop import drive
from wayforge.rollout.terms import Terms, Variation
from wayforge.rollout.traversal import Crossing, expert_pilot
from wayforge.tasks.site import Site
from wayforge.tasks.surroundings import Surroundings
from wayforge.tasks.traverse import Traversal
from wayforge.world.procedural.obstacles import BEHAVIOURS

_TOUCH = "{link} touches the {name} at {time} s"
_STRAYED = 0.5  # m from the goal, at the end of a tracked motion
_AT_AN_OBSTACLE = 0.8  # m along the route within which a frame is labelled with its behaviour


@dataclass(frozen=True)
class Reject:
    reason: str
    detail: str


def attempt(
    site: Site, episode: Traversal, humanoid: Humanoid, terms: Terms, variation: Variation
) -> Demonstration | Reject:
    run = Crossing(Surroundings(site, episode), humanoid, terms, until_touch=True)
    if not reference_reject(run):
        drive([run], expert_pilot)
    return reject(run) or _record(run, variation)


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


def _record(run: Crossing, variation: Variation) -> Demonstration:
    """Labels and views both come from the edited reference, and not from what the tracker made of it."""
    reference, episode, rig, mjcf = run.reference, run.episode, run.humanoid.rig, run.humanoid.mjcf
    now = np.arange(0, len(reference.frames), CHUNK_FRAMES)
    ahead = np.minimum(now[:, None] + 1 + np.arange(CHUNK_FRAMES), len(reference.frames) - 1)
    frames, start = reference.frames[now], np.array(episode.start)
    from_start = moved(between(start, np.zeros(3)), reference.frames)

    obstacles = np.array([episode.obstacles[number].pose[:2] for number in episode.own])
    gaps = np.abs(run.around.route.locate(frames[:, :2])[0][:, None] - run.around.route.locate(obstacles)[0])
    behaviours = np.array([1 + BEHAVIOURS.index(kind) for kind in episode.kinds])[gaps.argmin(1)]
    columns = {
        "observation.state": from_start[now],
        "action": from_start[ahead],
        "stop": now == now[-1],
        "behaviour": behaviours * (gaps.min(1) < _AT_AN_OBSTACLE),
        "world.stance": reference.stance[ahead],
        "world.start": np.tile(start, (len(now), 1)),
    }
    mounts, gains = vary_cameras(rig, len(now), variation, np.random.default_rng([episode.seed, 1]))
    images = photograph(mjcf, run.renderer, head_views(mjcf, rig, frames, mounts, gains), frames)
    return Demonstration(images, columns, run.around.course.site.scene.fingerprint, episode.instruction)
