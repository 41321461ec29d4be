"""The panel around a simulated robot, with a choice of policies, scenes and routes."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from wayforge.contracts.cameras import optical_axes
from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import bearing, between, compose, to_world, wrap
from wayforge.contracts.policy import Policy
from wayforge.evaluation.benchmark import draw_episodes
from wayforge.evaluation.pictures import MapPicture
from wayforge.evaluation.traversals import ROAMING
from wayforge.render.raycast import RayCaster
from wayforge.render.renderer import Views
from wayforge.robots.g1.appearance import photograph
from wayforge.robots.g1.config import Humanoid
from wayforge.rollout.terms import Terms
from wayforge.tasks.site import open_site
from wayforge.tasks.surroundings import Surroundings
from wayforge.tasks.traverse import BODY
from wayforge_serving.panel.console import Console, Order, as_url
from wayforge_serving.simulated import Simulated, SimulatedDisc, SimulatedG1

_CHASE = 640, 400  # pixels
_AROUND = np.linspace(-np.pi, np.pi, 24, endpoint=False)


class Simulator(Console):
    def __init__(
        self, policies: Mapping[str, Callable[[], Any]], scenes: Sequence[str], humanoid: Humanoid, terms: Terms
    ) -> None:
        """Each policy is opened when it is first chosen."""
        self._policies, self._scenes = {name: cache(opener) for name, opener in policies.items()}, scenes
        self._humanoid, self._terms = humanoid, terms
        self._choose(Order(do="choose"))

    def obey(self, order: Order) -> None:
        if order.do in ("choose", "reset"):
            self._choose(order)
        else:
            super().obey(order)

    def snapshot(self) -> dict:
        self.robot.advance()
        if isinstance(self.robot, SimulatedG1):
            return super().snapshot() | {"mishap": self.robot.mishap, "chase": as_url(self._chase(self.robot))}
        if self.robot.mishap:  # its bumper
            self.runtime.stop("it touched something")
            self.robot.robot.contact = False  # type: ignore[attr-defined]
        return super().snapshot()

    def _odometry_origin(self) -> np.ndarray:
        assert self.runtime.sensed
        return compose(self.robot.pose, between(self.runtime.pilot.pose(self.runtime.sensed.state), np.zeros(3)))

    def _choose(self, order: Order) -> None:
        if order.policy >= len(self._policies) or order.scene >= len(self._scenes):
            raise InputError("there is no such policy or scene")
        policy, source = list(self._policies.values())[order.policy](), self._scenes[order.scene]
        planar, numbers = isinstance(policy, Policy), range(order.route, order.route + 1)
        body = policy.body if planar else BODY  # type: ignore[union-attr]
        site, task = open_site(source, body), order.task if order.task in getattr(policy, "tasks", ()) else "point"
        case = {"point": "point/outdoors" if site.scene.outdoors else "point", "follow": "follow/distracted"}.get(
            task, task
        )
        (episode,) = draw_episodes([source], numbers.stop, 0, body, numbers, case if planar else "traverse")
        robot: Simulated
        if planar:
            robot = SimulatedDisc(policy, site, episode, self._terms)
            suggestion = {"goal": episode.goal} if task == "point" else {"instruction": episode.instruction}
        else:
            around = Surroundings(site, episode, ROAMING)
            robot, self._caster = (
                SimulatedG1(policy, around, self._humanoid, self._terms),
                RayCaster(around.course.scene.mesh),
            )
            self._behind, self._reach = episode.start[2] + np.pi, 0.5
            bars = [
                {
                    "kind": own.kind,
                    "ends": to_world(np.array(own.pose), np.array([(0, own.left), (0, -own.right)])).tolist(),
                }
                for own in episode.obstacles
            ]
            suggestion = {"instruction": episode.instruction, "obstacles": bars}
        if before := getattr(self, "runtime", None):
            before.stop("it was reset")
            before.pilot.begin(None)
        super().__init__(robot.runtime)
        self.robot, plan = robot, MapPicture(site.grid, body.radius, 1100)
        origin, *axes = plan.pixels(np.array([(0.0, 0), (1, 0), (0, 1)]))
        matrix = [*(np.array(axes) - origin).ravel(), *origin]
        self.setting |= suggestion | {
            "map": {"size": plan.image.size, "matrix": matrix, "image": as_url(np.asarray(plan.image))},
            "rooms": [
                {"name": room.name, "at": np.reshape(room.bounds, (2, 2)).mean(0).tolist()} for room in site.scene.rooms
            ],
            "policies": list(self._policies),
            "scenes": [Path(source).name for source in self._scenes],
            "chosen": order.model_dump(include={"policy", "scene", "route"}) | {"task": task},
        }

    def _chase(self, robot: SimulatedG1) -> np.ndarray:
        """The G1 from a camera that drifts round to wherever there is room, and prefers to be behind it."""
        angles, aim = self._behind + _AROUND, np.array([*robot.pose[:2], 0.7])
        rays = np.column_stack([np.cos(angles), np.sin(angles), np.full(len(angles), 0.2)])
        hits = self._caster.cast(np.tile(aim - [0, 0, 0.35], (len(rays), 1)), rays)  # its knees must show
        free = np.fmin(np.linalg.norm((hits - aim)[:, :2], axis=1) - 0.15, 2.2)
        costs = (2.2 - free) ** 2 + 0.4 * np.abs(wrap(angles - robot.pose[2] - 2.4)) + 0.15 * np.abs(_AROUND)
        self._reach = max(min(self._reach + 0.1, free[len(free) // 2]), 0.4)
        self._behind += np.clip(_AROUND[costs.argmin()], -0.09, 0.09)
        eye, (width, height) = aim + self._reach * rays[len(rays) // 2], _CHASE
        axes = optical_axes(np.array([(bearing(aim - eye), np.arctan(0.2))]))
        lens = np.array([(height * max(self._reach / 1.9, 0.45), width / 2, height / 2)])
        views = Views(eye[None], axes, lens, np.ones((1, 3)), width, height)
        return photograph(self._humanoid.mjcf, robot.run.renderer, views, robot.run.robot.frames[-1][None])[0, 0]
