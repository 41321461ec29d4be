"""Velocity commands to footsteps, and footsteps to the targets of inverse kinematics (TANGO C.2, Plan)."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, ndimage

from wayforge.contracts.frames import compose, to_body
from wayforge.contracts.motion import MOTION_RATE
from wayforge.planning.route import COMMAND_RATE, interpolate
from wayforge.robots.g1.config import Gait
from wayforge.robots.g1.model import PIVOT, joints, posture

STANDING = posture(hip_pitch=-0.25, knee=0.5, ankle_pitch=-0.25, shoulder_pitch=0.1, shoulder_roll=0.22, elbow=1.25)
_REST = 0.6  # s of standing before the first step and after the last
_TALLEST = 0.675  # m: the highest centre of mass over a foot right below it
_ROLL = 0.3  # s in which a heel rises before its foot is lifted
_DOUBLE_SUPPORT = 0.1  # the share of a step, at each of its ends, with both feet down
STEP = np.dtype(
    [
        ("phase", float),  # the time in the commands at which the body passes this foothold
        ("side", int),  # 1 left, -1 right
        ("widen", float),
        ("duration", float),
        *((name, float) for name in ("arc", "peak", "pitch", "lean", "drop", "heel", "ahead")),  # see `config.Swing`
    ]
)
"""Steps 0 and 1 are where the feet start. Step k takes a foot from foothold k - 2 to foothold k."""


@dataclass
class Targets:
    """What the body should do at each frame of `MOTION_RATE`."""

    feet: np.ndarray
    """[T, 2, 5]: each sole's x, y, z, yaw and pitch; left first."""
    stance: np.ndarray
    """[T, 2] bool."""
    com: np.ndarray
    """[T, 3]."""
    yaw: np.ndarray
    pitch: np.ndarray
    """[T]: the pelvis's."""
    posture: np.ndarray
    """[T, 29]."""


class Walk:
    """The path that commands [T, 3] trace from the pose `start`, and the steps that follow it."""

    def __init__(self, start: np.ndarray, commands: np.ndarray, gait: Gait) -> None:
        self.gait, self.clock = gait, np.arange(len(commands) + 1) / COMMAND_RATE
        yaw = start[2] + np.append(0, np.cumsum(commands[:, 2])) / COMMAND_RATE
        place = (
            start[:2] @ [1, 1j]
            + np.append(0, np.cumsum(commands[:, :2] @ [1, 1j] * np.exp(1j * yaw[:-1]))) / COMMAND_RATE
        )
        self.poses = np.column_stack([place.real, place.imag, yaw])
        self.travelled = np.append(0, np.cumsum(np.abs(np.diff(place)) + 1e-9))
        # A side-step closes the feet by one step's travel, so they start that much wider.
        sideways = ndimage.maximum_filter1d(np.abs(np.append(commands[:, 1], 0)), round(gait.step_time * COMMAND_RATE))
        self._half_width = gait.half_width + sideways * gait.step_time / 4

    def steps(self) -> np.ndarray:
        """A step every `step_time`, ending with the feet side by side. It knows nothing of obstacles."""
        count = int(np.ceil(self.clock[-1] / self.gait.step_time)) + 3
        steps = np.zeros(count, STEP)
        steps["phase"] = (np.arange(count) - 1).clip(0) * self.gait.step_time
        steps["side"] = 1 - 2 * (np.arange(count) % 2)
        steps["duration"], steps["peak"] = self.gait.step_time, 0.5
        return steps

    def footholds(self, steps: np.ndarray) -> np.ndarray:
        """[K, 3]: x, y and unwrapped yaw."""
        bases = interpolate(steps["phase"], self.clock, self.poses)
        outwards = steps["side"] * (np.interp(steps["phase"], self.clock, self._half_width) + steps["widen"])
        return np.column_stack([compose(bases, outwards[:, None] * [0, 1, 0])[:, :2], bases[:, 2]])

    def swing(self, start: np.ndarray, end: np.ndarray, step: np.ndarray, phase: np.ndarray) -> np.ndarray:
        """Eq. 5: the sole [N, 5] at swing phases [N], from foothold `start` to `end`. z is that of its lowest point."""
        x, y, yaw = (start + smoothstep(phase)[:, None] * (end - start)).T
        bump, rise = np.sin(np.pi * phase) ** 2, profile(phase, step["peak"])
        pitch = step["pitch"] * rise**2 + step["heel"] * (1 - smoothstep(phase))
        return np.column_stack([x, y, self.gait.lift * bump + step["arc"] * rise, yaw, pitch])

    def targets(self, steps: np.ndarray) -> Targets:
        holds, moving = self.footholds(steps), steps[2:]
        ends = _REST + np.cumsum(moving["duration"])
        lift, land = ends - (1 - _DOUBLE_SUPPORT) * moving["duration"], ends - _DOUBLE_SUPPORT * moving["duration"]
        times = np.arange(0, ends[-1] + _REST, 1 / MOTION_RATE)
        feet, stance = self._feet(holds, moving, lift, land, times)

        # The zero-moment point rests on the standing foot, and crosses over while both are down.
        moments = [0, _REST / 2, *np.column_stack([lift, land]).ravel(), ends[-1] + _REST / 2]
        points = np.vstack(
            [
                [holds[:2].mean(0)] * 2,
                compose(holds[1:-1], moving["ahead"][:, None] * [1, 0, 0]).repeat(2, 0),
                holds[-2:].mean(0),
            ]
        )
        com = _balance(interpolate(times, np.array(moments), points[:, :2]), self.gait.com_height)
        lean, drop = (
            ndimage.gaussian_filter1d(np.interp(times, (lift + land) / 2, moving[name]), 0.1 * MOTION_RATE)
            for name in ("lean", "drop")
        )
        yaw = ndimage.gaussian_filter1d(feet[..., 3].mean(1), 0.1 * MOTION_RATE)
        # A long stride needs lower hips.
        strides = to_body(np.column_stack([com, yaw])[:, None], feet)[..., 0]
        ankles = feet[..., 2] + PIVOT * np.sin(feet[..., 4])
        lacking = (strides**2 / (2 * self.gait.com_height) - ankles).max(1) - (_TALLEST - self.gait.com_height)
        drop = np.maximum(drop, ndimage.gaussian_filter1d(ndimage.maximum_filter1d(lacking.clip(0), 7), 2))
        ahead = to_body(np.column_stack([feet[:, 1, :2], yaw]), feet[:, 0])[:, :1]
        angles = np.tile(STANDING, (len(times), 1))
        angles[:, joints("shoulder_pitch")] += self.gait.arm_swing * ahead.clip(-0.35, 0.35) * [1, -1]
        angles[:, joints("knee")] += 3 * feet[..., 2]  # a raised foot is reached by bending the knee
        return Targets(feet, stance, np.column_stack([com, self.gait.com_height - drop]), yaw, lean, angles)

    def _feet(
        self, holds: np.ndarray, moving: np.ndarray, lift: np.ndarray, land: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`Targets.feet` and `Targets.stance`, for steps that leave the ground at `lift` and return at `land`."""
        feet, stance = np.empty((len(times), 2, 5)), np.empty((len(times), 2), bool)
        for foot, side in enumerate((1, -1)):
            own = np.flatnonzero(moving["side"] == side)
            latest = own[(np.searchsorted(lift[own] - _ROLL, times) - 1).clip(0)]
            phase = ((times - lift[latest]) / (land - lift)[latest]).clip(0, 1)
            feet[:, foot] = self.swing(holds[latest], holds[latest + 2], moving[latest], phase)
            stance[:, foot] = phase % 1 == 0
            feet[:, foot, 4] *= smoothstep(((times - lift[latest]) / _ROLL + 1).clip(0, 1))
        # A pitched foot turns about its toes, or its heel.
        back = PIVOT * np.sign(feet[..., 4]) * (1 - np.cos(feet[..., 4]))
        feet[..., :3] += np.stack(
            [back * np.cos(feet[..., 3]), back * np.sin(feet[..., 3]), PIVOT * np.abs(np.sin(feet[..., 4]))], -1
        )
        return feet, stance


def smoothstep(share: np.ndarray) -> np.ndarray:
    return share**2 * (3 - 2 * share)


def profile(phase: np.ndarray, peak: np.ndarray | float) -> np.ndarray:
    """Rho of eq. 5: a quarter sine up to `peak`, and a quarter cosine down."""
    return np.sin(np.pi / 2 * np.minimum(phase / peak, (1 - phase) / (1 - peak)))


def _balance(zmp: np.ndarray, height: float) -> np.ndarray:
    """The path [T, 2] of a linear inverted pendulum with this zero-moment point, at rest at both ends."""
    stiffness = height / 9.81 * MOTION_RATE**2
    bands = np.array([-stiffness, 1 + 2 * stiffness, -stiffness])[:, None].repeat(len(zmp), 1)
    bands[1, [0, -1]] -= stiffness
    return linalg.solve_banded((1, 1), bands, zmp)
