"""A robot's size and limits, and the clock that it runs on."""

from dataclasses import dataclass

CONTROL_PERIOD = 0.25  # s between two calls of the fast system, and between two waypoints
HORIZON = 5  # waypoints a chunk
REASON_PERIOD = 1.0  # s between two calls of the slow system


@dataclass(frozen=True)
class Body:
    """An upright cylinder that can move in any direction. Metres, radians and seconds."""

    __pydantic_config__ = {"extra": "forbid", "allow_inf_nan": False}

    radius: float = 0.2
    height: float = 0.8
    max_speed: float = 1.0
    max_turn_rate: float = 2.4

    def __post_init__(self) -> None:
        if not (0.05 <= self.radius <= 1 and 0.1 <= self.height <= 3 and self.max_speed > 0 < self.max_turn_rate):
            raise ValueError("a robot has a radius of 0.05 to 1 m, a height of 0.1 to 3 m, and positive speed limits")
