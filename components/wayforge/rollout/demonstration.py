"""Demonstrations: whoever drives, the expert labels every frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wayforge.contracts.cameras import RANGE_COLUMNS, RANGE_LIMIT, Rig
from wayforge.contracts.frames import to_body, to_world
from wayforge.contracts.policy import Policy
from wayforge.contracts.robot import CONTROL_PERIOD
from wayforge.rollout.drivers import Driver, Lesson, Pupil
from wayforge.rollout.labels import ranges_with_people, task_labels
from wayforge.rollout.loop import drive
from wayforge.rollout.terms import STEPS_A_FRAME, Terms, Variation
from wayforge.tasks.site import Site
from wayforge.tasks.task import Episode
from wayforge.world.sources import fingerprint_of

POINT_INSTRUCTION = "Go to the goal point."


@dataclass(frozen=True)
class Demonstration:
    images: np.ndarray
    """[N, V, H, W, 3]."""
    columns: dict[str, np.ndarray]
    """The other features of `data.schema`, each [N, ...]."""
    fingerprint: str
    """That of the scene."""
    instruction: str = POINT_INSTRUCTION


def demonstrate(
    site: Site, episode: Episode, rig: Rig, terms: Terms, variation: Variation, in_words: bool = False
) -> Demonstration:
    """With `in_words`, it has the columns of a multitask dataset."""
    run, rng = Lesson(site, episode, rig, terms, variation), np.random.default_rng([episode.seed, 1])
    drive([run], Driver(run, variation, rng))
    return _recorded(run, rig, variation, rng, in_words)


def relabel(
    policy: Policy,
    episodes: Sequence[tuple[Site, Episode]],
    rig: Rig,
    terms: Terms,
    variation: Variation,
    in_words: bool,
) -> Iterator[Demonstration]:
    """DAgger: the policy's own runs, mistakes included."""
    runs = [Lesson(site, episode, rig, terms, variation) for site, episode in episodes]
    drive(runs, Pupil(policy, terms))
    return (_recorded(run, rig, variation, np.random.default_rng([run.episode.seed, 1]), in_words) for run in runs)


def _recorded(run: Lesson, rig: Rig, variation: Variation, rng: np.random.Generator, in_words: bool) -> Demonstration:
    *truth, cues = zip(*run.noted, strict=True)
    (poses, odometry, waypoints, points, intents, clear), site = map(np.array, truth), run.site
    mounts, gains = vary_cameras(rig, len(poses), variation, rng)
    all_mounts, steps = np.broadcast_to(mounts, gains.shape), np.arange(len(poses)) * STEPS_A_FRAME
    seen_from = np.array([run.pose_at(step - run.latency / CONTROL_PERIOD) for step in steps])
    eyes, clocks, crowds = (
        to_world(seen_from[:, None], rig.offsets),
        np.array(run.clocks)[steps],
        np.array(run.crowds)[steps],
    )
    directions = rig.column_bearings(RANGE_COLUMNS) + (mounts - rig.mounts)[:, :1] + seen_from[:, 2, None, None]
    rays = zip(eyes.reshape(-1, 2), directions.reshape(-1, RANGE_COLUMNS), strict=True)
    ranges = np.reshape([site.grid.ranges(eye, own, RANGE_LIMIT) for eye, own in rays], directions.shape)
    columns = {
        "observation.state": odometry,
        "observation.goal": np.nan_to_num(to_body(poses, run.task.told)),
        "action": np.dstack(
            [waypoints[..., :2], np.sin(waypoints[..., 2]), np.cos(waypoints[..., 2]), waypoints[..., 3]]
        ),
        "affordance.pixel": rig.pixels_of(points, mounts),
        "affordance.intent": rig.pixels_of(intents, mounts),
        "world.ranges": ranges_with_people(ranges, eyes, directions, crowds),
        "world.pose": poses,
        "world.mounts": all_mounts,
    }
    if in_words or run.scenery:
        images, _, instance = run.scenery.look(rig, seen_from, clocks, crowds, all_mounts, gains)
        columns |= {"action.clear": clear, **task_labels(run.scenery, rig, mounts, poses, points, cues, instance)}
    else:
        images = site.look(rig, seen_from, all_mounts, gains)
    return Demonstration(
        images, columns, fingerprint_of(site.source, site.scene), run.episode.instruction or POINT_INSTRUCTION
    )


def vary_cameras(
    rig: Rig, frames: int, variation: Variation, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One episode's mounts [V, 3], and its gains [frames, V, 3]."""
    spread = np.array([variation.mount_angle, variation.mount_angle, variation.mount_height])
    mounts = rig.mounts + rng.uniform(-spread, spread, rig.mounts.shape)
    # Exposure wanders from frame to frame and camera to camera, around the episode's own level and colour cast.
    level = variation.exposure * (rng.uniform(-1, 0.5) + rng.uniform(-0.25, 0.25, 3))
    gains = np.exp(level + variation.exposure * rng.uniform(-0.3, 0.3, (frames, len(mounts), 1)))
    return mounts, gains
