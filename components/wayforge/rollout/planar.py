"""The planar robot in the closed loop, and its expert."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from wayforge.contracts.follower import Follower, Velocity
from wayforge.contracts.frames import between, compose
from wayforge.contracts.policy import ActionChunk
from wayforge.contracts.robot import CONTROL_PERIOD
from wayforge.contracts.scheduler import ChunkScheduler
from wayforge.robots.planar import TICK, PlanarRobot
from wayforge.rollout.scenery import Scenery
from wayforge.rollout.terms import Terms
from wayforge.tasks.cases import task_class
from wayforge.tasks.site import Site
from wayforge.tasks.task import Episode


class Run:
    """One episode in progress, with the true state that only experts and judges may read."""

    def __init__(self, site: Site, episode: Episode, terms: Terms) -> None:
        self.site, self.episode, self._step_limit = site, episode, terms.step_limit
        body = site.body.ideal if terms.ideal else site.body
        self.robot = PlanarRobot(body, site.grid.solid, np.array(episode.start), terms.odometry, episode.seed)
        self.follower = None if body == body.ideal else Follower(body)
        self.scheduler = ChunkScheduler()
        self.task = task_class(episode.case)(site, episode)
        self.poses, self.clocks, self.crowds = [self.robot.pose], [self.task.clock], [self.task.crowd]
        self.stopped = self.said_absent = False
        self.error = ""

    @property
    def over(self) -> bool:
        ended = self.stopped or self.robot.contact or bool(self.error) or self.task.over
        return ended or len(self.poses) > self._step_limit

    @cached_property
    def scenery(self) -> Scenery:
        return Scenery(self.task)

    def chunk(self, step: int, waypoints: np.ndarray) -> ActionChunk:
        """Body-frame waypoints [H, 4] (x, y, yaw, arrive) as a chunk from the present pose."""
        return ActionChunk(step * CONTROL_PERIOD, self.robot.odometry, waypoints[:, :3], waypoints[:, 3] > 0)

    def take(self, chunk: ActionChunk) -> None:
        self.scheduler.submit(chunk)

    def advance(self, step: int) -> None:
        due = self.scheduler.target(step * CONTROL_PERIOD)
        self.stopped = bool(due and due[1])
        if self.follower:
            self._follow(self.follower, self.scheduler.chunk if due else None, step * CONTROL_PERIOD)
        elif due:
            self.robot.move(between(self.robot.odometry, due[0]))
        self.robot.contact |= bool(self.task.people and self.task.gaps(self.robot.pose[None, :2])[0] < 0)
        self.task.advance(self.robot.pose)
        self.poses.append(self.robot.pose)
        self.clocks.append(self.task.clock)
        self.crowds.append(self.task.crowd)

    def pose_at(self, steps: float) -> np.ndarray:
        """Where it was after that many control periods, or else at its start."""
        steps = max(steps, 0)
        before, after = self.poses[math.floor(steps)], self.poses[math.ceil(steps)]
        return before if before is after else compose(before, steps % 1 * between(before, after))

    def _follow(self, follower: Follower, chunk: ActionChunk | None, start: float) -> None:
        """A robot that has stopped is judged where it comes to rest."""
        for now in start + np.arange(0, CONTROL_PERIOD, TICK):
            self.robot.drive(follower.command(chunk, self.robot.odometry, now, now))
        while self.stopped and max(map(abs, self.robot.velocity)) > 0.01:
            self.robot.drive(Velocity())


def expert_pilot(runs: Sequence[Run], step: int) -> list[ActionChunk]:
    for run in runs:
        run.said_absent = run.task.cue(run.robot.pose).absent
    return [run.chunk(step, run.task.advise(run.robot.pose)[0]) for run in runs]
