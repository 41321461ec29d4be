"""What the importer needs of a recording, whatever its format."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from wayforge.robots.lens import Lens
from wayforge.robots.profile import Profile


class Pose(NamedTuple):
    time: float
    placement: tuple[float, ...]
    """The base's position and wxyz quaternion in the odometry frame."""


class Shot(NamedTuple):
    time: float
    """On the odometry's clock, but for a constant delay."""
    view: int
    picture: Callable[[], np.ndarray]
    """Decodes it, or raises ValueError."""


class Log(Protocol):
    name: str
    cameras: list[str]
    odometries: list[str]
    """The topics that could be those."""
    profile: Profile | None
    """That of the robot, if the recording holds it."""

    def listing(self) -> str:
        """All its topics, for people to choose from."""

    def has(self, topic: str, role: str) -> bool:
        """Whether a topic can be the `camera`, or the `odometry`."""

    def lens(self, camera: str) -> Lens:
        """Raises `InputError` if the recording does not say, as does `mount`."""

    def mount(self, camera: str, odometry: str) -> dict[str, float]:
        """The place and the angles of a `Mounted`."""

    def events(self, cameras: Sequence[str], odometry: str) -> Iterator[Pose | Shot]:
        """In about the order of time."""
