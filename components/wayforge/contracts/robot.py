"""A robot's size and limits, and the clock that it runs on."""

from dataclasses import dataclass

CONTROL_PERIOD = 0.25  # s between two calls of the fast system, and between two waypoints
HORIZON = 5  # waypoints a chunk
REASON_PERIOD = 1.0  # s between two calls of the slow system


@dataclass(frozen=True)
class Body:
    """An upright cylinder. Metres, radians and seconds."""

    __pydantic_config__ = {"extra": "forbid", "allow_inf_nan": False}

    radius: float = 0.2
    height: float = 0.8
    max_speed: float = 1.0
    max_turn_rate: float = 2.4
    max_side_speed: float | None = None
    """0 for a differential drive. By default it moves as fast in any direction."""
    acceleration: float | None = None
    turn_acceleration: float | None = None
    lag: float = 0.0
    """From a velocity command to the robot's response."""
    indoor_speed: float | None = None
    """The expert's top speed indoors, where that is lower."""

    @property
    def ideal(self) -> "Body":
        """The same size and top speeds, in a robot that goes straight to each waypoint."""
        return Body(self.radius, self.height, self.max_speed, self.max_turn_rate, indoor_speed=self.indoor_speed)

    def __post_init__(self) -> None:
        accelerations = [limit for limit in (self.acceleration, self.turn_acceleration) if limit is not None]
        if min(accelerations, default=1) <= 0 or (self.max_side_speed or 0) < 0 or not 0 <= self.lag <= 1:
            raise ValueError("a robot has a lag of 0 to 1 s, positive accelerations, and a side speed of 0 or more")
        if self.indoor_speed is not None and self.indoor_speed <= 0:
            raise ValueError("a robot's indoor_speed is positive")
        if not (0.05 <= self.radius <= 1 and 0.1 <= self.height <= 3 and self.max_speed > 0 < self.max_turn_rate):
            raise ValueError("a robot has a radius of 0.05 to 1 m, a height of 0.1 to 3 m, and positive speed limits")
