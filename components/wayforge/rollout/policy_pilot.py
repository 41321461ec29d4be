"""Puts a policy in the loop: shows it only what a robot senses, and couples its two systems asynchronously."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import isolated
from wayforge.contracts.frames import to_body
from wayforge.contracts.policy import ActionChunk, Decision, EpisodeState, Observation, Policy
from wayforge.contracts.robot import CONTROL_PERIOD, REASON_PERIOD
from wayforge.render.degradation import degraded
from wayforge.rollout.planar import Run
from wayforge.rollout.terms import Terms
from wayforge.tasks.cases import task_of
from wayforge.tasks.site import Site

_BLIND = np.zeros((0, 0, 0, 3), np.uint8)


class PolicyPilot:
    def __init__(self, policy: Policy, terms: Terms) -> None:
        self.policy, self.terms = policy, terms
        self.decisions: dict[Run, list[tuple[int, Decision | None]]] = defaultdict(list)
        """Each with its step and without its images, for reports."""
        self._states: dict[Run, EpisodeState] = {}
        self._in_flight: dict[Run, Decision | None] = {}

    def __call__(self, runs: Sequence[Run], step: int) -> list[ActionChunk | Exception]:
        seen = dict(zip(runs, self._observe(runs, step), strict=True))
        return isolated(lambda some: self._answer(some, [seen[run] for run in some], step), runs)

    def _observe(self, runs: Sequence[Run], step: int) -> list[Observation]:
        observations = []
        for site, group in groupby(runs, lambda run: run.site):
            here = list(group)
            images = self._look(site, self.policy.rig, here, step) if self.policy.rig else [_BLIND] * len(here)
            goals = to_body(np.array([run.episode.start for run in here]), np.array([run.task.told for run in here]))
            for run, views, goal in zip(here, images, goals, strict=True):
                told = goal, task_of(run.episode.case), run.episode.instruction
                observations.append(Observation(step * CONTROL_PERIOD, views, run.robot.odometry.copy(), *told))
        return observations

    def _look(self, site: Site, rig: Rig, runs: list[Run], step: int) -> list[np.ndarray]:
        faults, mounts = self.terms.disturbance, None
        poses = np.array([run.pose_at(step - faults.latency / CONTROL_PERIOD) for run in runs])
        if faults.mounting:
            ways = np.array(
                [np.random.default_rng([run.episode.seed, 2]).choice([-1, 1], rig.mounts.shape) for run in runs]
            )
            mounts = rig.mounts + ways * [faults.mounting, faults.mounting, 0]
        if any(run.scenery for run in runs):
            own_mounts = [None] * len(runs) if mounts is None else mounts
            seen: Any = [
                run.scenery.look(rig, pose[None], np.array(run.clocks[-1:]), run.task.crowd[None], own).rgb[0]
                for run, pose, own in zip(runs, poses, own_mounts, strict=True)
            ]
        else:
            seen = site.look(rig, poses, mounts)
        return [
            degraded(views, faults.blur, faults.exposure, faults.grain, [run.episode.seed, 3, step])
            for run, views in zip(runs, seen, strict=True)
        ]

    def _answer(self, runs: Sequence[Run], observations: list[Observation], step: int) -> Sequence[ActionChunk]:
        states = [self._states.setdefault(run, EpisodeState(run.episode.seed)) for run in runs]
        phase = step % round(REASON_PERIOD / CONTROL_PERIOD)
        if phase == 0 and not any(self.decisions[run] and self.decisions[run][-1][0] == step for run in runs):
            for run, decision in zip(runs, self.policy.reason(observations, states), strict=True):
                self._in_flight[run] = decision
                self.decisions[run].append(
                    (step, decision and replace(decision, reference=replace(decision.reference, images=_BLIND)))
                )
                run.said_absent = bool(decision and decision.absent)
        # The robot waits for its first decision; after that it keeps moving while the next is thought out.
        if phase == self.terms.reason_latency or step == 0:
            for run, state in zip(runs, states, strict=True):
                if decision := self._in_flight.pop(run, None):
                    state.remember(decision)
        return self.policy.act(observations, states)
