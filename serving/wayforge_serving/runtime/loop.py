"""The robot's control loop. It never waits for the policy, and any doubt stops the robot until it is told to go on."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.contracts.follower import Velocity
from wayforge.contracts.frames import between
from wayforge.contracts.language import PLANAR_TASKS, check_task
from wayforge.contracts.motion import TRACKER_RATE
from wayforge.contracts.policy import Policy
from wayforge_serving.runtime.motion import MotionPilot
from wayforge_serving.runtime.pilot import FaultError, Limits, Pilot, Sensed
from wayforge_serving.runtime.planar import WaypointPilot

if TYPE_CHECKING:
    from wayforge.robots.profile import Profile

Status = Literal["idle", "running", "paused", "arrived", "stopped"]
_MOVED = 0.1  # m or rad after which a camera must show something new


class Runtime:
    """Calls `output` with a `Velocity`, or for the G1 with a `Reference`, at each `tick`.

    As a context manager it ticks at 50 Hz on a thread of its own. Any thread may call its methods.
    """

    def __init__(
        self, policy: Any, output: Callable[[Any], None], limits: Limits | None = None,
        clock: Callable[[], float] = time.monotonic, robot: "Profile | Path | str | None" = None,
        record: Path | str | None = None,
    ) -> None:  # fmt: skip
        """With a `robot`'s profile, it is given that robot's own pictures. `record` is a new MCAP file."""
        self.rig, self.limits, self.clock, self._output = policy.rig, limits or Limits(), clock, output
        self._hardware = None
        if robot or record:
            from wayforge_serving.runtime.hardware import Hardware

            self._hardware = Hardware(policy, robot, record, clock)
        body = self._hardware.body if self._hardware else None
        self.pilot: Pilot = (
            WaypointPilot(policy, self.limits, body) if isinstance(policy, Policy) else MotionPilot(policy, self.limits)
        )
        self.status: Status = "idle"
        self.reason = ""
        """Why it stopped."""
        self.sensed: Sensed | None = None
        self._changed: list[tuple[float, np.ndarray]] = []
        self._lock, self._closing, self._lease = threading.RLock(), threading.Event(), math.inf
        tracker, known = getattr(output, "tracker", None), getattr(policy, "trackers", [])
        if tracker and not any(tracker.lower() in name.lower() for name in known):
            warnings.warn(
                f"this policy's motions were verified behind {' and '.join(known) or 'an unknown tracker'}, and not "
                f"behind {tracker}. Try it in simulation first.",
                stacklevel=2,
            )

    @property
    def running(self) -> bool:
        return self.status == "running"

    def observe(self, images: np.ndarray | Sequence[np.ndarray], state: Any, age: float = 0.0) -> None:
        """The rig's views, and the odometry pose or the G1's frame, as they were `age` seconds ago."""
        taken = self.clock() - max(age, 0)
        sensed = Sensed(
            taken, self._hardware.views(images) if self._hardware else np.array(images), np.array(state, float)
        )
        self.rig.check(sensed.images)
        if sensed.state.shape != (self.pilot.state_size,) or not np.isfinite([*sensed.state, sensed.time]).all():
            raise InputError(f"the robot's state must be {self.pilot.state_size} finite numbers")
        if self._hardware:
            self._hardware.record(images, self.pilot.pose(sensed.state), taken)
        with self._lock:
            before, news = self.sensed, (sensed.time, self.pilot.pose(sensed.state))
            if not before or sensed.time >= before.time:
                self.sensed, self._changed = sensed, [
                    self._changed[view] if before and np.array_equal(image, before.images[view]) else news
                    for view, image in enumerate(sensed.images)
                ]  # fmt: skip

    def start(
        self, goal: Sequence[float] | np.ndarray | None = None, instruction: str | None = None, task: str = "point"
    ) -> None:
        """A new episode: towards (x, y) in the odometry frame; or by an instruction, for the G1 or another `task`."""
        if isinstance(self.pilot, WaypointPilot):
            check_task(task, instruction or "", getattr(self.pilot.policy, "tasks", PLANAR_TASKS))
            point = np.array(goal if task == "point" else (np.nan, np.nan), float)
            if task == "point" and (point.shape != (2,) or not np.isfinite(point).all()):
                raise InputError("this policy needs a goal: x and y in the odometry frame")
            order: Any = point, task, (instruction or "").strip() * (task != "point")
        elif not (order := (instruction or "").strip()):
            raise InputError("this policy needs an instruction")
        with self._lock:
            self._halt("paused")
            sensed = self._fresh()
            self.pilot.begin(order)
            self._go(sensed)

    def pause(self) -> None:
        self._halt("paused")

    def stop(self, reason: str = "emergency stop") -> None:
        """The planar robot halts at the next tick. The G1 ends its step, since it would fall if it froze."""
        with self._lock:
            self._halt("stopped", reason)
            if self.status == "paused":
                self.status, self.reason = "stopped", reason

    def resume(self) -> None:
        """Go on after a pause or a stop, from fresh answers alone."""
        with self._lock:
            if self.status in ("paused", "stopped"):
                self._go(self._fresh())

    def lease(self, seconds: float) -> None:
        """A dead man's handle: stop unless this is called again within that time."""
        self._lease = self.clock() + seconds

    def tick(self) -> None:
        with self._lock:
            now = self.clock()
            if self.running and self.sensed:
                try:
                    self._check(now, self.sensed)
                    if self.pilot.step(now, self.sensed):
                        self._halt("arrived")
                except Exception as error:
                    self._halt("stopped", str(error))
            command = self.pilot.command(now, self.sensed)
        if self.running and isinstance(command, Velocity) and self._hardware and self._hardware.recorder:
            self._hardware.recorder.command(command, self._hardware.now())
        try:
            if command is not None:
                self._output(command)
        except Exception as error:
            self._halt("stopped", f"the output failed: {error}")

    def __enter__(self) -> "Runtime":
        self._thread = threading.Thread(target=self._control, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop("the program ended")
        self._closing.set()
        self._thread.join()
        self.close()

    def close(self) -> None:
        """Finish the recording. Leaving the `with` block does this."""
        if self._hardware and self._hardware.recorder:
            self._hardware.recorder.close()

    def _control(self) -> None:
        due, done = time.monotonic(), False
        while not done:
            with self._lock:
                done = self._closing.is_set() and not len(self.pilot.plan(self.clock()))
            self.tick()
            due = max(due + 1 / TRACKER_RATE, time.monotonic())
            time.sleep(max(due - time.monotonic(), 0))

    def _fresh(self) -> Sensed:
        if not self.sensed or self.clock() - self.sensed.time > self.limits.sensor_age:
            raise InputError("there is no fresh observation. Call `observe` first.")
        return self.sensed

    def _go(self, sensed: Sensed) -> None:
        self.pilot.go(self.clock(), sensed)
        self.status, self.reason = "running", ""

    def _halt(self, status: Status, reason: str = "") -> None:
        with self._lock:
            if self.running and self.sensed:
                self.status, self.reason = status, reason
                self.pilot.halt(self.clock(), self.sensed)

    def _check(self, now: float, sensed: Sensed) -> None:
        if now > self._lease:
            raise FaultError("the operator's link was lost")
        if now - sensed.time > self.limits.sensor_age:
            raise FaultError(f"no observation for {now - sensed.time:.2f} s")
        for name, (then, pose) in zip(self.rig.names, self._changed, strict=True):
            still = sensed.time - then > self.limits.sensor_age
            if still and np.linalg.norm(between(pose, self.pilot.pose(sensed.state))) > _MOVED:
                raise FaultError(f"the {name} camera is frozen")
