"""What the panel shows of a runtime, and the orders that it gives it."""

import base64
from typing import Literal

import numpy as np
import simplejpeg
from pydantic import Field, NonNegativeInt

from wayforge.contracts.frames import between, compose, to_world
from wayforge.settings import Settings
from wayforge_serving.runtime import Runtime
from wayforge_serving.runtime.planar import WaypointPilot

_TRAIL = 1500  # poses


class Order(Settings):
    do: Literal["seen", "start", "pause", "resume", "stop", "reset", "choose"]
    goal: tuple[float, float] | None = None
    instruction: str = Field(default="", max_length=4000)
    task: str = Field(default="point", max_length=40)
    policy: NonNegativeInt = 0
    scene: NonNegativeInt = 0
    route: NonNegativeInt = Field(default=0, lt=10**6)


def as_url(image: np.ndarray) -> str:
    return (
        "data:image/jpeg;base64," + base64.b64encode(simplejpeg.encode_jpeg(np.ascontiguousarray(image), 88)).decode()
    )


class Console:
    """For a real robot, whose map is a blank sheet around the origin of its odometry."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self._trail = runtime, list[list[float]]()
        self.setting: dict = {
            "takes": "goal" if isinstance(runtime.pilot, WaypointPilot) else "instruction",
            "tasks": getattr(runtime.pilot.policy, "tasks", ()),
            "cameras": runtime.rig.names,
            "map": {"size": [720, 720], "matrix": [24, 0, 0, -24, 360, 360]},
        }
        """What seldom changes. It is sent again when it is replaced."""

    def obey(self, order: Order) -> None:
        if order.do == "start":
            goal = order.goal and to_world(between(self._odometry_origin(), np.zeros(3)), np.array(order.goal))
            self.runtime.start(goal, order.instruction, order.task)
        elif order.do in ("pause", "resume", "stop"):
            getattr(self.runtime, order.do)()
        else:
            self.runtime.stop("it was reset")
            self._trail = []

    def snapshot(self) -> dict:
        runtime, pilot, sensed = self.runtime, self.runtime.pilot, self.runtime.sensed
        said = {"status": runtime.status, "reason": runtime.reason, "reasoning": pilot.reasoning}
        if not sensed:
            return said
        origin = self._odometry_origin()
        pose = compose(origin, pilot.pose(sensed.state))
        if runtime.running:
            self._trail = [*self._trail[-_TRAIL:], pose[:2].round(2).tolist()]
        return said | {
            "views": list(map(as_url, sensed.images)),
            **{kind: self._pixel(pilot.pose(sensed.state), kind) for kind in ("pixel", "target")},
            "pose": pose.tolist(),
            "trail": self._trail,
            "plan": to_world(origin, pilot.plan(runtime.clock())).round(3).tolist(),
            "latency": {system: round(1000 * seconds, 1) for system, seconds in dict(pilot.latency).items()},
        }

    def _odometry_origin(self) -> np.ndarray:
        """Where it is on the map."""
        return np.zeros(3)

    def _pixel(self, pose: np.ndarray, kind: str) -> list[float] | None:
        """One of the latest decision's pixels, carried into the present views."""
        latest, rig = self.runtime.pilot.state.decisions[-1:], self.runtime.rig
        if not (self.runtime.running and latest and (pixel := getattr(latest[0], kind))[0] >= 0):
            return None
        point = to_world(between(pose, latest[0].reference.odometry), rig.ground_points(pixel[None]))
        return rig.pixels_of(point)[0].tolist()
