"""The planar robot in the closed loop, and its expert."""

from collections.abc import Sequence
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
        self.site, self.episode, self._step_limit = site, episode, terms.step_limit
        self.robot = PlanarRobot(site.body, site.grid, np.array(episode.start), terms.odometry, episode.seed)
        self.scheduler = ChunkScheduler()
        self.poses = [self.robot.pose]
        self.stopped = False
        self.error = ""

    @property
    def over(self) -> bool:
        return self.stopped or self.robot.contact or bool(self.error) or len(self.poses) > self._step_limit

    @cached_property
    def expert(self) -> Expert:
        return Expert(self.site, np.array(self.episode.goal))

    def chunk(self, step: int, waypoints: np.ndarray) -> ActionChunk:
        """Body-frame waypoints [H, 4] (x, y, yaw, arrive) as a chunk from the present pose."""
        return ActionChunk(step * CONTROL_PERIOD, self.robot.odometry, waypoints[:, :3], waypoints[:, 3] > 0)

    def take(self, chunk: ActionChunk) -> None:
        self.scheduler.submit(chunk)

    def advance(self, step: int) -> None:
        if due := self.scheduler.target(step * CONTROL_PERIOD):
            self.robot.move(between(self.robot.odometry, due[0]))
            self.stopped = due[1]
        self.poses.append(self.robot.pose)


def expert_pilot(runs: Sequence[Run], step: int) -> list[ActionChunk]:
    return [run.chunk(step, run.expert.advise(run.robot.pose)[0]) for run in runs]
