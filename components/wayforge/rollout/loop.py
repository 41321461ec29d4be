"""The one closed loop: a pilot issues chunks, a scheduler merges them, and robots move on a simulated clock."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from wayforge.contracts.frames import between
from wayforge.contracts.policy import ActionChunk
from wayforge.contracts.robot import CONTROL_PERIOD
from wayforge.contracts.scheduler import ChunkScheduler
from wayforge.robots.planar import PlanarRobot
from wayforge.rollout.terms import Terms
from wayforge.tasks.point import Episode, Expert
from wayforge.tasks.site import Site


class Run:
    """One episode in progress, with the true state that only experts and judges may read."""

    def __init__(self, site: Site, episode: Episode, terms: Terms) -> None:
        self.site, self.episode = site, episode
        self.robot = PlanarRobot(site.body, site.grid, np.array(episode.start), terms.odometry, episode.seed)
        self.scheduler = ChunkScheduler()
        self.poses = [self.robot.pose]
        self.stopped = False
        self.error = ""

    @property
    def over(self) -> bool:
        return self.stopped or self.robot.contact or bool(self.error)

    @cached_property
    def expert(self) -> Expert:
        return Expert(self.site, np.array(self.episode.goal))

    def chunk(self, step: int, waypoints: np.ndarray) -> ActionChunk:
        """Body-frame waypoints [H, 4] (x, y, yaw, arrive) as a chunk from the present pose."""
        return ActionChunk(step * CONTROL_PERIOD, self.robot.odometry, waypoints[:, :3], waypoints[:, 3] > 0)


Pilot = Callable[[Sequence[Run], int], Sequence[ActionChunk | Exception]]
"""Given the live runs and the step number, a chunk for each, or the exception that fails it."""


def drive(runs: Sequence[Run], pilot: Pilot, terms: Terms) -> None:
    """Step all runs together until each has stopped, touched something, failed or timed out."""
    for step in range(terms.step_limit):
        live = [run for run in runs if not run.over]
        if not live:
            return
        for run, chunk in zip(live, pilot(live, step), strict=True):
            try:
                if isinstance(chunk, Exception):
                    raise chunk
                run.scheduler.submit(chunk)
            except Exception as error:
                run.error = f"{type(error).__name__}: {error}"
                continue
            if due := run.scheduler.target(step * CONTROL_PERIOD):
                run.robot.move(between(run.robot.odometry, due[0]))
                run.stopped = due[1]
            run.poses.append(run.robot.pose)


def expert_pilot(runs: Sequence[Run], step: int) -> list[ActionChunk]:
    return [run.chunk(step, run.expert.advise(run.robot.pose)[0]) for run in runs]
