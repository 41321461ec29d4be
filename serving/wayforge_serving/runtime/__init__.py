"""From camera frames to commands on the robot's own computer, with no torch."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayforge.contracts.errors import InputError
from wayforge.contracts.follower import Velocity
from wayforge_serving.runtime.loop import Runtime
from wayforge_serving.runtime.motion import Reference
from wayforge_serving.runtime.pilot import Limits

if TYPE_CHECKING:
    from wayforge.robots.profile import Profile

__all__ = ["Limits", "Reference", "Runtime", "Velocity", "connect", "served"]


def served(url: str, limits: Limits, token: str | None = None) -> Any:
    from wayforge_serving.client import open_served

    if not url.startswith("grpc://"):
        raise InputError(f"a robot needs Triton's gRPC address, such as grpc://127.0.0.1:8001, and not {url}.")
    return open_served(url, token, limits.decision_age)


@contextmanager
def connect(
    url: str, output: Callable[[Any], None], limits: Limits | None = None, token: str | None = None,
    robot: "Profile | Path | str | None" = None, record: Path | str | None = None,
) -> Iterator[Runtime]:  # fmt: skip
    """A running `Runtime` around the policy that Triton serves at `url`. Leaving it stops the robot."""
    limits = limits or Limits()
    with (
        closing(served(url, limits, token)) as policy,
        Runtime(policy, output, limits, robot=robot, record=record) as runtime,
    ):
        yield runtime
