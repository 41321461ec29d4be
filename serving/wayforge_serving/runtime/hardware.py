"""A robot's profile in the runtime: its real cameras as the policy's views, and its recording."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.robots.profile import Profile, read_profile
from wayforge_serving.runtime.recorder import Recorder

_SLACK = 0.02  # m by which a robot may be wider than the one that its policy learned on


class Hardware:
    def __init__(
        self, policy: Any, robot: Profile | Path | str | None, record: Path | str | None, clock: Callable[[], float]
    ) -> None:
        trained = getattr(policy, "body", None)
        robot = robot or Profile.ideal(policy.rig, trained or Body())
        robot = robot if isinstance(robot, Profile) else read_profile(robot)
        if trained and hasattr(policy, "reason") and robot.body.radius > trained.radius + _SLACK:
            raise InputError(
                f"the policy learned to pass things with a radius of {trained.radius:g} m, and this robot has "
                f"{robot.body.radius:g}. Fine-tune for it with `wayforge run --preset finetune`."
            )
        cameras, self.body = robot.cameras_for(policy.rig), robot.body
        self._rectifiers = [camera.rectifier(policy.rig) for camera in cameras]
        self._clock, self._epoch = clock, time.time() - clock()
        self.recorder = (
            Recorder(record, robot.model_copy(update={"cameras": tuple(cameras)}), self.now()) if record else None
        )

    def now(self) -> float:
        """The runtime's clock as a date, which never steps."""
        return self._epoch + self._clock()

    def views(self, images: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
        if len(images) != len(self._rectifiers):
            raise InputError(f"the policy needs {len(self._rectifiers)} images, and got {len(images)}")
        return np.array([rectify(np.asarray(image)) for rectify, image in zip(self._rectifiers, images, strict=True)])

    def record(self, images: np.ndarray | Sequence[np.ndarray], pose: np.ndarray, taken: float) -> None:
        if self.recorder:
            self.recorder.odometry(pose, self._epoch + taken, self.now())
            for view, image in enumerate(images):
                self.recorder.image(view, np.asarray(image), self._epoch + taken, self.now())
