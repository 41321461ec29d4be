"""Whole-body inverse kinematics with mink, in TANGO's two passes."""

import mink
import mujoco
import numpy as np

from wayforge.contracts.motion import FRAME
from wayforge.robots.g1.gait import Targets
from wayforge.robots.g1.model import SIDES, TORSO, joints

LINKS = (TORSO, *(f"{side}_{link}_link" for side in SIDES for link in ("shoulder_yaw", "elbow", "wrist_yaw")))
"""The links that the field pushes on."""
_LEGS = slice(6, 18)  # of the degrees of freedom
_LIMIT_MARGIN = 0.01  # rad
_STRAIGHTEST_KNEE = 0.2  # rad; a straight leg is singular, and a solver that passes through it does not come back


def _poses(positions: np.ndarray, yaw: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """[..., 7] as mink orders them: wxyz, then xyz."""
    cos, sin, upright, tipped = np.cos(yaw / 2), np.sin(yaw / 2), np.cos(pitch / 2), np.sin(pitch / 2)
    return np.concatenate([np.stack([cos * upright, -sin * tipped, cos * tipped, sin * upright], -1), positions], -1)


class Solver:
    def __init__(self, model: mujoco.MjModel, targets: Targets) -> None:
        self.targets, self._body = targets, mink.Configuration(model)
        limit = mink.ConfigurationLimit(model, 1.0, _LIMIT_MARGIN)
        limit.lower[7 + np.array(joints("knee"))] = _STRAIGHTEST_KNEE
        self._limits, self._range = [limit], (limit.lower[7:], limit.upper[7:])
        self._feet = [mink.FrameTask(f"{side}_sole", "site", 1, 1) for side in SIDES]
        self._pelvis, self._com = mink.FrameTask("pelvis", "body", 0, 3), mink.ComTask([10, 10, 5])
        stiffness = np.full(model.nv, 2.0)
        stiffness[_LEGS] = 0.03
        self._posture = mink.PostureTask(model, stiffness)
        self._tasks = [*self._feet, self._pelvis, self._com, self._posture]
        self._soles = _poses(targets.feet[..., :3], targets.feet[..., 3], targets.feet[..., 4])
        self._upright = _poses(targets.com, targets.yaw, targets.pitch)
        self._links = [model.body(name).id for name in LINKS]

    def project(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first pass: feet, centre of mass and posture. Returns frames, and `LINKS`' positions and rotations."""
        targets, count = self.targets, len(self.targets.com)
        wanted = np.hstack([targets.com + np.array([0, 0, 0.1]), self._upright[:, :4], targets.posture])
        frames, places, axes = (
            np.empty((count, FRAME)),
            np.empty((count, len(LINKS), 3)),
            np.empty((count, len(LINKS), 9)),
        )
        for frame in range(count):
            # Carrying on at the same velocity starts so near the answer that one iteration is usually enough.
            guess = 2 * frames[frame - 1] - frames[frame - 2] if frame > 1 else wanted[frame]
            frames[frame] = self._solve(frame, guess, wanted[frame], targets.com[frame], self._tasks)
            places[frame], axes[frame] = self._body.data.xpos[self._links], self._body.data.xmat[self._links]
        return frames, places, axes.reshape(count, -1, 3, 3)

    def comply(self, frames: np.ndarray, places: np.ndarray, pushes: np.ndarray, relaxed: np.ndarray) -> np.ndarray:
        """The second pass: track `frames` while links at `places` yield by `pushes` [T, links, 3].

        What the pushes share moves the centre of mass. Where `relaxed` [T] is 1, the trunk gives way more easily.
        """
        links = [mink.FrameTask(name, "body", 6, 0) for name in LINKS]
        edited, shared, upper = frames.copy(), pushes.mean(1), 6 + np.array(joints("waist_pitch", "waist_roll"))
        self._posture.cost[:] = 0.5
        for frame in np.flatnonzero(np.abs(pushes).max((1, 2)) > 1e-3).tolist():
            self._posture.cost[upper] = 2 - 1.5 * relaxed[frame]
            for task, place in zip(links, places[frame] + pushes[frame], strict=True):
                task.set_target(mink.SE3(np.array([1, 0, 0, 0, *place])))
            guess = frames[frame] + (edited[frame - 1] - frames[frame - 1] if frame else 0)
            com = self.targets.com[frame] + shared[frame]
            edited[frame] = self._solve(frame, guess, frames[frame], com, self._tasks + links)
        return edited

    def _solve(self, frame: int, guess: np.ndarray, posture: np.ndarray, com: np.ndarray, tasks: list) -> np.ndarray:
        guess = guess.copy()
        guess[3:7] /= np.linalg.norm(guess[3:7])
        guess[7:] = guess[7:].clip(*self._range)
        self._body.update(guess)
        for task, sole, down in zip(self._feet, self._soles[frame], self.targets.stance[frame], strict=True):
            task.set_target(mink.SE3(sole))
            task.cost[:3], task.cost[3:] = (100, 30) if down else (30, 2)
        self._pelvis.set_target(mink.SE3(self._upright[frame]))
        self._com.set_target(com)
        self._posture.set_target(posture)
        for _ in range(8):
            step = mink.solve_ik(self._body, tasks, 1.0, "daqp", 1e-2, limits=self._limits)
            largest = np.abs(step).max()
            self._body.integrate_inplace(step, min(0.4 / max(largest, 1e-9), 1.0))
            if largest < 0.06:
                break
        return self._body.q
