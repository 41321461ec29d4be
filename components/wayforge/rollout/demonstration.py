"""Demonstrations: a driver that wobbles, strays and takes wrong turns, labelled at every frame by the expert."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wayforge.contracts.cameras import RANGE_COLUMNS, RANGE_LIMIT, Rig
from wayforge.contracts.frames import compose, to_body, to_world, wrap
from wayforge.contracts.policy import ActionChunk
from wayforge.contracts.robot import CONTROL_PERIOD
from wayforge.rollout.loop import drive
from wayforge.rollout.planar import Run
from wayforge.rollout.terms import STEPS_A_FRAME, Terms, Variation
from wayforge.tasks.point import Episode, Expert
from wayforge.tasks.site import Site
from wayforge.world.sources import fingerprint_of


@dataclass(frozen=True)
class Demonstration:
    images: np.ndarray
    """[N, V, H, W, 3]."""
    columns: dict[str, np.ndarray]
    """The other features of `data.schema`, each [N, ...]."""
    fingerprint: str
    """That of the scene."""
    instruction: str = "Go to the goal point."


def demonstrate(site: Site, episode: Episode, rig: Rig, terms: Terms, variation: Variation) -> Demonstration:
    rng = np.random.default_rng([episode.seed, 1])
    limit = min(terms.step_limit, int(12 * episode.geodesic / min(site.body.max_speed, 1)) + 30)
    latency, drift = np.random.default_rng([episode.seed, 2]).uniform((0, 1), (variation.latency, variation.drift))
    changes = {"step_limit": limit, "odometry": terms.odometry.times(drift)}
    run = _Forgiven(site, episode, terms.model_copy(update=changes))
    driver = _Driver(run, rig.offsets[rig.offsets.any(1)], variation, rng)
    drive([run], driver)
    poses, odometry, waypoints, points, intents = (np.array(column) for column in zip(*driver.frames, strict=True))

    mounts, gains = vary_cameras(rig, len(poses), variation, rng)
    bearings = rig.column_bearings(RANGE_COLUMNS) + (mounts - rig.mounts)[:, :1]
    all_mounts = np.broadcast_to(mounts, gains.shape)
    seen_from = np.array([run.pose_at(frame * STEPS_A_FRAME - latency / CONTROL_PERIOD) for frame in range(len(poses))])
    columns = {
        "observation.state": odometry,
        "observation.goal": to_body(poses, np.array(episode.goal)),
        "action": np.dstack(
            [waypoints[..., :2], np.sin(waypoints[..., 2]), np.cos(waypoints[..., 2]), waypoints[..., 3]]
        ),
        "affordance.pixel": rig.pixels_of(points, mounts),
        "affordance.intent": rig.pixels_of(intents, mounts),
        "world.ranges": np.array(
            [
                site.grid.ranges(eye, own + yaw, RANGE_LIMIT)
                for eyes, yaw in zip(to_world(seen_from[:, None], rig.offsets), seen_from[:, 2], strict=True)
                for eye, own in zip(eyes, bearings, strict=True)
            ]
        ),
        "world.pose": poses,
        "world.mounts": all_mounts,
    }
    return Demonstration(site.look(rig, seen_from, all_mounts, gains), columns, fingerprint_of(site.source, site.scene))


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


class _Forgiven(Run):
    """With lag, a driver that strays may bump into something. It halts there, and shows the way out."""

    def advance(self, step: int) -> None:
        super().advance(step)
        self.robot.contact &= not self.follower


class _Driver:
    def __init__(self, run: Run, eyes: np.ndarray, variation: Variation, rng: np.random.Generator) -> None:
        self.variation, self.rng, self._eyes = variation, rng, eyes
        self.frames: list[tuple[np.ndarray, ...]] = []
        self._decoy = self._dead_end(run) if rng.random() < variation.wrong_turns else None
        self._wobble, self._stray_steps, self._stray_heading = np.zeros(3), 0, 0.0

    def _dead_end(self, run: Run) -> Expert | None:
        """A guide to a place that looks as if it were on the way, and is not."""
        start, goal = np.array(run.episode.start[:2]), np.array(run.episode.goal)
        places, costs = run.expert.field.nodes()
        picked = self.rng.integers(len(places), size=200)
        places, costs = places[picked], costs[picked]
        to_goal, to_start = np.linalg.norm(places - goal, axis=1), np.linalg.norm(places - start, axis=1)
        misleading = (costs > 2 * to_goal + 3) & (to_start > 2) & (to_goal < np.linalg.norm(start - goal))
        misleading &= run.site.holds(places)
        if not misleading.any():
            return None
        return Expert(run.site, places[misleading][np.argmin((to_goal + 0.5 * to_start)[misleading])])

    def __call__(self, runs: Sequence[Run], step: int) -> list[ActionChunk]:
        (run,) = runs
        pose, recorded = run.robot.pose, step % STEPS_A_FRAME == 0
        waypoints, point = plan, intent = run.expert.advise(pose, self._eyes)
        if self._decoy:
            plan, intent = self._decoy.advise(pose, self._eyes)
            if plan[:, 3].any() or not intent.any():
                self._decoy, plan, intent = None, waypoints, point
        if recorded:
            self.frames.append((pose, run.robot.odometry, waypoints, point, intent))
        # Stopping only on a recorded step puts an arrival in every episode.
        first, steps = self._err(run, plan[0, :3]), np.arange(1, 1 + len(plan))[:, None]
        onward = steps * first if self._stray_steps else plan[:, :3] + (first - plan[0, :3])
        return [run.chunk(step, np.column_stack([np.vstack([first, onward[1:]]), plan[:, 3] * recorded]))]

    def _err(self, run: Run, motion: np.ndarray) -> np.ndarray:
        """`motion` with wobble, or a step in a wrong direction; never one that touches anything."""
        pose, body = run.robot.pose, run.site.body
        stride = body.max_speed * CONTROL_PERIOD
        if not self._stray_steps and self.rng.random() < self.variation.strays:
            self._stray_steps, self._stray_heading = int(self.rng.integers(2, 8)), pose[2] + self.rng.normal(0, 1.2)
        self._wobble = 0.7 * self._wobble + self.variation.wobble * self.rng.standard_normal(3) * [
            0.3 * stride,
            stride,
            0.5,
        ]
        wrong = motion + self._wobble
        if self._stray_steps:
            self._stray_steps -= 1
            wrong = np.array([0.8 * stride, 0, wrap(self._stray_heading - pose[2])]) + self._wobble
        if run.site.grid.sweeps_clear(pose, compose(pose, wrong), body.radius + 0.02):
            return wrong
        self._stray_steps = 0
        return motion
