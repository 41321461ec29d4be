"""How a tracker is trained. Metres, radians, seconds and newtons."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from wayforge.settings import Settings


class Hardships(Settings):
    """Each is the most that an episode may get. Most get less."""

    noise: NonNegativeFloat = 0.075
    """On each joint of the reference, as a standard deviation."""
    push: NonNegativeFloat = 280
    """For 0.2 s, from any side."""
    ambush: float = Field(default=0, ge=0, le=1)
    """The share of episodes that are one hard push, just as the robot comes to step over a bar."""
    latency: float = Field(default=0.02, ge=0, le=0.02)
    drift: NonNegativeFloat = 0.015
    """Of odometry, as a standard deviation."""
    sensors: NonNegativeFloat = 1.0
    """Scales the noise and bias of the encoders, the IMU and the pose estimate."""
    friction: tuple[PositiveFloat, PositiveFloat] = (0.5, 1.3)
    mass: float = Field(default=0.1, ge=0, lt=1)
    """The share by which each link's may be off."""
    payload: NonNegativeFloat = 2.5
    """Kilograms on the torso."""
    motors: float = Field(default=0.1, ge=0, lt=1)
    """The share by which each PD gain may be off."""


class Reward(Settings):
    """Weights. Each term lies between 0 and 1, and the last three are subtracted."""

    feet: NonNegativeFloat = 1.2
    foot_angles: NonNegativeFloat = 0.25
    foot_speeds: NonNegativeFloat = 0.25
    pelvis: NonNegativeFloat = 0.35
    head: NonNegativeFloat = 0.2
    trunk_angles: NonNegativeFloat = 0.25
    joints: NonNegativeFloat = 0.15
    upright: NonNegativeFloat = 0.6
    jerk: NonNegativeFloat = 0.6
    nearness: NonNegativeFloat = 1.5
    contact: NonNegativeFloat = 2.5


class TrackerTraining(Settings):
    scenes: PositiveInt = 100
    """Generated ones. Each of them, and each of `scenes.train.imported`, gives three routes and `drills` drills."""
    drills: NonNegativeInt = 12
    init: str | None = None
    """A tracker's ONNX file to train on from, in place of imitation. `widths` must be its own."""
    imitation_steps: NonNegativeInt = 300_000
    """Taught by `humanoid.tracker`. A step is one robot for 20 ms."""
    steps: NonNegativeInt = 20_000_000
    """Of PPO."""
    robots: int = Field(default=512, ge=2, multiple_of=2)
    horizon: PositiveInt = 24
    """Steps of every robot between two updates."""
    epochs: PositiveInt = 3
    batches: PositiveInt = 4
    kl: tuple[PositiveFloat, PositiveFloat] = (0.03, 0.002)
    """How far an update may move the policy, at the start and at the end. The learning rate follows it."""
    exploration: tuple[PositiveFloat, PositiveFloat] = (0.085, 0.05)
    """Noise on the joint targets, at the start and at the end."""
    discount: float = Field(default=0.98, gt=0, lt=1)
    trace: float = Field(default=0.94, ge=0, le=1)
    """Lambda of generalised advantage estimation."""
    consistency: NonNegativeFloat = 0.03
    """The pull on each action towards the one that a clean reference would have got."""
    widths: tuple[PositiveInt, ...] = (384, 256, 128)
    save_every: PositiveInt = 50
    """Updates."""
    hardships: Hardships = Hardships()
    reward: Reward = Reward()
    runs: PositiveInt = 20
    """Of each skill under each condition, when the result is scored."""

    @model_validator(mode="after")
    def _trainable(self) -> "TrackerTraining":
        if not self.widths or any(width % 2 for width in self.widths):
            raise ValueError("widths must be even numbers, since each unit has a mirror image")
        if self.robots * self.horizon < 2 * self.batches:
            raise ValueError("robots x horizon must give each of the batches at least 2 samples")
        return self
