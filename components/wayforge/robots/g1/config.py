"""How the G1 walks and avoids things. Metres, radians and seconds."""

from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from wayforge.contracts.cameras import Camera, Rig
from wayforge.models.manifest import digest
from wayforge.settings import Settings

HEIGHT = 1.35  # m that the walking robot needs
BUNDLED = Path(__file__).with_name("tracker.onnx")


class Gait(Settings):
    speed: float = Field(default=0.52, ge=0.1, le=1)
    side_speed: float = Field(default=0.19, ge=0.05, le=0.5)
    turn_rate: float = Field(default=0.8, ge=0.1, le=2)
    step_time: float = Field(default=0.41, ge=0.25, le=1)
    half_width: PositiveFloat = 0.145
    """From the route to each foot. Side-steps add to it."""
    lift: PositiveFloat = 0.055
    com_height: float = Field(default=0.653, ge=0.5, le=0.7)
    arm_swing: NonNegativeFloat = 1.1
    """Shoulder pitch for each metre that the opposite foot is ahead."""


class Swing(Settings):
    """One foot's way over a bar."""

    duration: float = Field(ge=0.25, le=1.5)
    clearance: NonNegativeFloat
    """Epsilon of eq. 6."""
    peak: float = Field(gt=0, lt=1)
    """The share of the swing at which the arc is highest."""
    pitch: float = Field(ge=-0.8, le=0.8)
    """Toes down, at the peak."""
    lean: float = Field(ge=-0.3, le=0.8)
    """The pelvis's pitch."""
    drop: float = Field(ge=-0.05, le=0.2)
    """Of the centre of mass."""
    heel: float = Field(default=0, ge=0, le=0.9)
    """How far the foot has rolled onto its toes when it leaves the ground."""
    ahead: float = Field(default=0, ge=-0.1, le=0.1)
    """Where on the standing foot the weight is, from its middle."""


class StepOver(Settings):
    highest: PositiveFloat = 0.2
    """z_bar: anything taller is a wall."""
    before: NonNegativeFloat = 0.175
    """From the standing foot's toes to the bar."""
    beyond: NonNegativeFloat = 0.12
    """m: from the bar to the leading foot's heel."""
    approach: float = 0.21
    """The step before the crossing."""
    follow: float = 0.15
    """How far the trailing foot lands past the leading one."""
    approach_time: float = Field(default=0.41, ge=0.25, le=1.5)
    widen: float = 0.014
    leading: Swing = Swing(duration=0.735, clearance=0.13, peak=0.62, pitch=0.28, lean=0.07, drop=0.017, ahead=0.065)
    trailing: Swing = Swing(
        duration=0.4, clearance=0.09, peak=0.38, pitch=0.72, lean=0.43, drop=0.045, heel=0.52, ahead=0.06
    )


class Editing(Settings):
    enabled: bool = True
    crouch: Literal["full-squat", "com-drop", "waist-only"] = "full-squat"
    headroom: float = Field(default=0.08, ge=0.02, le=0.18)
    """Eta: the margin of the look-ahead probes."""
    step_over: StepOver = StepOver()


class Humanoid(Settings):
    tracker: str | None = None
    """An ONNX file from `wayforge tracker`, or TWIST2's. By default, the one in the package."""
    physics: bool = True
    """Off, the robot is placed on each reference frame, and results say `g1-kinematic`."""
    mjcf: str | None = None
    """Your own 29-joint G1, with Unitree's names."""
    rig: Rig = Rig(
        (
            Camera("front", pitch=0.1, elevation=1.3, fov=1.52, centre_row=0.5),
            Camera("down", pitch=0.95, elevation=1.25, fov=1.4, centre_row=0.5),
        ),
        width=128,
        height=96,
    )
    """As the cameras are when the robot stands upright. They move with its torso."""
    gait: Gait = Gait()
    editing: Editing = Editing()

    @property
    def files(self) -> list[Path]:
        """The files that decide how the robot moves."""
        return [Path(path) for path in (self.physics and (self.tracker or BUNDLED), self.mjcf) if path]

    @property
    def tracker_name(self) -> str:
        file = Path(self.tracker or BUNDLED)
        return f"{file.name if self.tracker else 'wayforge'} (sha256 {digest(file)[:12]})"

    @field_validator("tracker", "mjcf")
    @classmethod
    def _absolute(cls, path: str | None) -> str | None:
        return path and str(Path(path).expanduser().absolute())
