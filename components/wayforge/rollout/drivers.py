"""Who drives a demonstration: a driver that wobbles, strays and takes wrong turns; or, for DAgger, the policy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wayforge.contracts.cameras import Rig
from wayforge.contracts.frames import between, compose, to_world, wrap
from wayforge.contracts.policy import ActionChunk, Policy
from wayforge.rollout.planar import Run
from wayforge.rollout.policy_pilot import PolicyPilot
from wayforge.rollout.terms import STEPS_A_FRAME, Terms, Variation
from wayforge.tasks.expert import Expert
from wayforge.tasks.site import Site
from wayforge.tasks.task import Cue, Episode

_LOOKING = 10  # steps
_SAFE_GAP = 0.2  # m from the robot's side, for the safety-clearance flag


class Noted(NamedTuple):
    """One frame's truth. Points and waypoints are in the body frame."""

    pose: np.ndarray
    odometry: np.ndarray
    waypoints: np.ndarray
    point: np.ndarray
    intent: np.ndarray
    """The point that was really being driven to."""
    clear: np.ndarray
    cue: Cue


class Lesson(Run):
    """A run that the expert labels."""

    def __init__(self, site: Site, episode: Episode, rig: Rig, terms: Terms, variation: Variation) -> None:
        self.latency, drift = np.random.default_rng([episode.seed, 2]).uniform(
            (0, 1), (variation.latency, variation.drift)
        )
        limit = min(terms.step_limit, int(12 * episode.geodesic / min(site.body.max_speed, 1)) + 30)
        changes = {"step_limit": limit, "odometry": terms.odometry.times(drift)}
        super().__init__(site, episode, terms.model_copy(update=changes))
        self.eyes, self.noted = rig.offsets[rig.offsets.any(1)], list[Noted]()

    @property
    def over(self) -> bool:
        return super().over or not self.task.teachable(self.robot.pose)

    def note(self, waypoints: np.ndarray, point: np.ndarray, intent: np.ndarray) -> None:
        pose, places = self.robot.pose, to_world(self.robot.pose, waypoints)
        gaps = np.minimum(self.site.grid.clearance(places) - self.site.body.radius, self.task.gaps(places))
        self.noted.append(
            Noted(pose, self.robot.odometry, waypoints, point, intent, gaps > _SAFE_GAP, self.task.cue(pose))
        )

    def advance(self, step: int) -> None:
        """With lag, a driver that strays may bump into something. It halts there, and shows the way out."""
        super().advance(step)
        self.robot.contact &= not self.follower


class Pupil:
    """The policy drives, and the expert says what it should have done."""

    def __init__(self, policy: Policy, terms: Terms) -> None:
        self._pilot, self._rig = PolicyPilot(policy, terms), policy.rig

    def __call__(self, runs: Sequence[Lesson], step: int) -> list[ActionChunk]:
        chunks, recorded = [], step % STEPS_A_FRAME == 0
        for run, chunk in zip(runs, self._pilot(runs, step), strict=True):
            if isinstance(chunk, Exception):
                raise RuntimeError(f"the policy failed in {run.episode.scene}") from chunk
            if recorded:
                waypoints, point = run.task.advise(run.robot.pose, run.eyes)
                decision, intent = self._pilot.decisions[run][-1][1], point
                if decision and self._rig and np.isfinite(decision.pixel).all():
                    origin = between(run.robot.odometry, decision.reference.odometry)
                    intent = to_world(origin, self._rig.ground_points(decision.pixel[None])[0])
                run.note(waypoints, point, intent)
            chunks.append(replace(chunk, arrive=chunk.arrive & recorded))
        return chunks


class Driver:
    def __init__(self, run: Lesson, variation: Variation, rng: np.random.Generator) -> None:
        self.variation, self.rng = variation, rng
        self._decoy = self._dead_end(run) if rng.random() < variation.wrong_turns and run.task.wanders else None
        self._wobble, self._stray_steps, self._stray_heading = np.zeros(3), 0, 0.0

    def _dead_end(self, run: Lesson) -> Expert | None:
        """A guide to a place that looks as if it were on the way, and is not."""
        start, goal = np.array(run.episode.start[:2]), np.array(run.episode.goal)
        places, costs = run.task.expert.field.nodes()
        picked = self.rng.integers(len(places), size=200)
        places, costs = places[picked], costs[picked]
        to_goal, to_start = np.linalg.norm(places - goal, axis=1), np.linalg.norm(places - start, axis=1)
        misleading = (costs > 2 * to_goal + 3) & (to_start > 2) & (to_goal < np.linalg.norm(start - goal))
        misleading &= run.site.holds(places)
        if not misleading.any():
            return None
        return Expert(run.site, places[misleading][np.argmin((to_goal + 0.5 * to_start)[misleading])])

    def __call__(self, runs: Sequence[Lesson], step: int) -> list[ActionChunk]:
        (run,) = runs
        pose, recorded = run.robot.pose, step % STEPS_A_FRAME == 0
        waypoints, point = plan, intent = run.task.advise(pose, run.eyes)
        if step < _LOOKING and run.task.cue(pose).absent:  # more views that lack it
            plan = run.task.expert.advise(pose)[0]
        if self._decoy:
            plan, intent = self._decoy.advise(pose, run.eyes)
            if plan[:, 3].any() or not intent.any():
                self._decoy, plan, intent = None, waypoints, point
        if recorded:
            run.note(waypoints, point, intent)
        # Stopping only on a recorded step puts an arrival in every episode.
        first, steps = self._err(run, plan[0, :3]), np.arange(1, 1 + len(plan))[:, None]
        onward = steps * first if self._stray_steps else plan[:, :3] + (first - plan[0, :3])
        return [run.chunk(step, np.column_stack([np.vstack([first, onward[1:]]), plan[:, 3] * recorded]))]

    def _err(self, run: Lesson, motion: np.ndarray) -> np.ndarray:
        """`motion` with wobble, or a step in a wrong direction; never one that touches anything."""
        pose, body = run.robot.pose, run.site.body
        stride = run.task.expert.stride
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
        there = compose(pose, wrong)
        if run.site.grid.sweeps_clear(pose, there, body.radius + 0.02) and run.task.gaps(there[None, :2])[0] > 0.25:
            return wrong
        self._stray_steps = 0
        return motion
