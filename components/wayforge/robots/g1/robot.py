"""The G1 among solid boxes: under physics behind a tracker, or placed on each frame."""

from typing import NamedTuple

import mujoco
import numpy as np

from wayforge.contracts.motion import MOTION_RATE, TRACKER_RATE, resample
from wayforge.robots.g1.model import SUBSTEPS, TORSO, link_of, set_gains, world_model
from wayforge.robots.g1.tracker import Tracker

_LOOK_AHEAD = 1.0  # s of reference beyond a period that a tracker is given
_LOWEST_PELVIS = 0.25  # m


class Touch(NamedTuple):
    time: float
    link: str
    box: int


class G1:
    """With a tracker, only the motors' limited torques, gravity and contacts move it. With None it is kinematic."""

    def __init__(self, mjcf: str | None, boxes: np.ndarray, frame: np.ndarray, tracker: Tracker | None) -> None:
        self.model, self.tracker, self._last_box = world_model(mjcf, boxes), tracker, len(boxes)
        self.data = mujoco.MjData(self.model)
        self.data.qpos = frame
        self.frames, self.fell = [frame], False
        """Where it has been, at `TRACKER_RATE`."""
        self.touches: dict[int, Touch] = {}
        """The first contact with each box."""
        self._links = [link_of(self.model, geom) for geom in range(len(boxes) + 1, self.model.ngeom)]
        self._shove = range(0), np.zeros(3)
        if tracker:
            set_gains(self.model, tracker.stiffness, tracker.damping)

    @property
    def time(self) -> float:
        return (len(self.frames) - 1) / TRACKER_RATE

    def shove(self, time: float, seconds: float, force: np.ndarray) -> None:
        """From `time` on, push the torso with a world `force` [3], to test the tracker."""
        self._shove = range(first := round(time * TRACKER_RATE), first + round(seconds * TRACKER_RATE)), force

    def execute(self, frames: np.ndarray, seconds: float, rate: int = MOTION_RATE) -> None:
        """Follow world frames at `rate`, the first of which is due now. A fall ends it early."""
        model, data, steps = self.model, self.data, round(seconds * TRACKER_RATE)
        reference = resample(
            frames, np.arange(steps + round(_LOOK_AHEAD * TRACKER_RATE)) / TRACKER_RATE * (rate / MOTION_RATE)
        )
        pushed, force = self._shove
        if self.tracker:
            self.tracker.follow(reference)
        for step in range(steps):
            if self.tracker:
                data.ctrl = self.tracker.targets(step, data.qpos, data.qvel[3:])
                if pushed:
                    data.body(TORSO).xfrc_applied[:3] = force * (len(self.frames) - 1 in pushed)
                for _ in range(SUBSTEPS):
                    mujoco.mj_step(model, data)
                    self._feel()
            else:
                data.qpos = reference[step + 1]
                mujoco.mj_kinematics(model, data)
                mujoco.mj_collision(model, data)
                self._feel()
            self.frames.append(data.qpos.copy())
            self.fell |= bool(data.qpos[2] < _LOWEST_PELVIS)
            if self.fell:
                return

    def _feel(self) -> None:
        for pair in self.data.contact.geom.tolist():
            solid, part = sorted(pair)
            if solid <= self._last_box:
                link = self._links[part - self._last_box - 1]
                if solid:
                    self.touches.setdefault(solid - 1, Touch(self.time, link, solid - 1))
                elif "ankle" not in link:
                    self.fell = True
