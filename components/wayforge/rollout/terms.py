"""The terms on which episodes are run and recorded."""

from typing import Literal

from pydantic import Field, PositiveInt

from wayforge.robots.odometry import OdometryNoise
from wayforge.settings import Settings

STEPS_A_FRAME = 2  # demonstrations keep every second step, since neighbours teach little more


class Terms(Settings):
    step_limit: PositiveInt = 400
    """Control periods before an episode times out."""
    reason_latency: int = Field(default=1, ge=0, le=3)
    """Control periods that the slow system's answer takes to reach the fast one."""
    motion_latency: Literal[0, 100, 200, 300] = 200
    """Milliseconds from a whole-body policy's observation to the arrival of its chunk."""
    odometry: OdometryNoise = OdometryNoise()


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
