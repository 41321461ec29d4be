"""The simulated robots as the runtime's output, on a clock of their own."""

from abc import ABC, abstractmethod
from concurrent.futures import wait
from typing import Any

import numpy as np

from wayforge.contracts.motion import TRACKER_RATE, planar
from wayforge.contracts.robot import CONTROL_PERIOD
from wayforge.robots.g1.config import Humanoid
from wayforge.robots.planar import TICK, PlanarRobot
from wayforge.rollout.scenery import Scenery
from wayforge.rollout.terms import Terms
from wayforge.rollout.traversal import Crossing
from wayforge.tasks.cases import task_class
from wayforge.tasks.site import Site
from wayforge.tasks.surroundings import Surroundings
from wayforge.tasks.task import Episode
from wayforge_serving.runtime import Limits, Reference, Runtime, Velocity

PERIOD = 0.1  # s


class Simulated(ABC):
    def __init__(self, policy: Any, limits: Limits | None, patience: float) -> None:
        """The clock waits `patience` real seconds for the policy, so that a slow computer is not taken for a fault."""
        self.steps, self.patience, self._command = 0, patience, None
        self.runtime = Runtime(policy, lambda command: setattr(self, "_command", command), limits, lambda: self.time)
        self.runtime.observe(*self.sense())

    @property
    def time(self) -> float:
        return self.steps * PERIOD

    def advance(self) -> None:
        self.runtime.tick()
        if self.runtime.running:
            wait(list(self.runtime.pilot.calls.values()), self.patience)
            self.runtime.tick()
        self._move(self._command)
        self.steps += 1
        self.runtime.observe(*self.sense())

    @property
    @abstractmethod
    def pose(self) -> np.ndarray:
        """The true one, which the runtime is never told."""

    @property
    @abstractmethod
    def mishap(self) -> str:
        """What it has touched, or that it fell."""

    @abstractmethod
    def sense(self) -> tuple[np.ndarray, np.ndarray]: ...

    @abstractmethod
    def _move(self, command: Any) -> None: ...


class SimulatedDisc(Simulated):
    def __init__(
        self,
        policy: Any,
        site: Site,
        episode: Episode,
        terms: Terms,
        limits: Limits | None = None,
        patience: float = 10,
    ) -> None:
        self.site, self._rig = site, policy.rig
        self.robot = PlanarRobot(site.body, site.grid.solid, np.array(episode.start), terms.odometry, episode.seed)
        self._scenery, self._owed = Scenery(task_class(episode.case)(site, episode)), 0.0
        super().__init__(policy, limits, patience)

    @property
    def pose(self) -> np.ndarray:
        return self.robot.pose

    @property
    def mishap(self) -> str:
        return "It touched something." * self.robot.contact

    def sense(self) -> tuple[np.ndarray, np.ndarray]:
        task = self._scenery.task
        return self._scenery.look(self._rig, self.pose[None], np.array([task.clock]), task.crowd[None]).rgb[
            0
        ], self.robot.odometry

    def _move(self, command: Velocity) -> None:
        for _ in range(round(PERIOD / TICK)):
            self.robot.drive(command)
        self._owed += PERIOD * self.runtime.running  # people wait for the robot to be started
        if self._owed >= CONTROL_PERIOD:
            self._owed -= CONTROL_PERIOD
            self._scenery.task.advance(self.pose)


class SimulatedG1(Simulated):
    def __init__(
        self, policy: Any, around: Surroundings, humanoid: Humanoid, terms: Terms, limits: Limits | None = None,
        patience: float = 10,
    ) -> None:  # fmt: skip
        self.run, self._rig = Crossing(around, humanoid, terms), policy.rig
        self._standing = self.run.committed
        super().__init__(policy, limits, patience)

    @property
    def pose(self) -> np.ndarray:
        return planar(self.run.robot.frames[-1])

    @property
    def mishap(self) -> str:
        touches = [self.run.around.describe(touch) for touch in self.run.robot.touches.values()]
        return (
            "It fell."
            if self.run.robot.fell
            else "".join("Its {link} touched the {name}.".format(**one) for one in touches[-1:])
        )

    def sense(self) -> tuple[np.ndarray, np.ndarray]:
        return self.run.sense(self._rig)

    def _move(self, command: Reference | None) -> None:
        self.run.follow(command.frames if command else self._standing, PERIOD, TRACKER_RATE)
        del self.run.robot.frames[:-1000]  # it may run for hours
