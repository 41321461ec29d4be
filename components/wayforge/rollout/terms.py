"""The terms on which episodes are run and recorded."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from wayforge.robots.odometry import OdometryNoise
from wayforge.settings import Settings

STEPS_A_FRAME = 2  # demonstrations keep every second step, since neighbours teach little more


class Disturbance(Settings):
    """Faults of the planar robot's cameras, which the policy is not told of."""

    blur: NonNegativeFloat = 0
    """Gaussian, in pixels."""
    exposure: PositiveFloat = 1
    """A factor on brightness."""
    grain: NonNegativeFloat = 0
    """Noise, in grey levels of 255."""
    mounting: float = Field(default=0, ge=0, le=0.5)
    """Radians by which each camera is off in both yaw and pitch, either way."""
    latency: float = Field(default=0, ge=0, le=2)
    """Seconds by which the pictures are older than the odometry."""


class Terms(Settings):
    step_limit: PositiveInt = 400
    """Control periods before an episode times out."""
    reason_latency: int = Field(default=1, ge=0, le=3)
    """Control periods that the slow system's answer takes to reach the fast one."""
    motion_latency: Literal[0, 100, 200, 300] = 200
    """Milliseconds from a whole-body policy's observation to the arrival of its chunk."""
    odometry: OdometryNoise = OdometryNoise()
    disturbance: Disturbance = Disturbance()
    ideal: bool = False
    """The planar robot goes straight to each waypoint, whatever its lag, its accelerations and its side speed."""


class Variation(Settings):
    """How demonstrations depart from the ideal, so that a policy learns to recover."""

    wobble: float = Field(default=0.15, ge=0, le=1)
    """Noise on each step, as a share of its length."""
    strays: float = Field(default=0.05, ge=0, le=0.5)
    """The chance at each step of setting off in a wrong direction for a few more."""
    wrong_turns: float = Field(default=0.5, ge=0, le=1)
    """The share of episodes that first head into a dead end, if there is one."""
    recovery: float = Field(default=0, ge=0, le=1)
    """The share of the G1's rows that are seen from the tracked robot, moved off its route."""
    exposure: float = Field(default=0.5, ge=0, le=2)
    """The range of brightness, as a natural logarithm."""
    mount_angle: float = Field(default=0.02, ge=0, le=0.3)
    """The greatest error in a camera's yaw and pitch, in radians."""
    mount_height: float = Field(default=0.025, ge=0, le=0.3)
    latency: float = Field(default=0, ge=0, le=1)
    """The most seconds by which the planar robot's pictures are older than its odometry."""
    drift: float = Field(default=1, ge=1, le=20)
    """The most by which an episode multiplies its odometry's noise."""
