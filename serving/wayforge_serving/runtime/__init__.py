"""From camera frames to commands on the robot's own computer, with no torch."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from wayforge.contracts.errors import InputError
from wayforge_serving.runtime.loop import Runtime
from wayforge_serving.runtime.motion import Reference
from wayforge_serving.runtime.pilot import Limits
from wayforge_serving.runtime.planar import Velocity

__all__ = ["Limits", "Reference", "Runtime", "Velocity", "connect"]


@contextmanager
def connect(
    url: str, output: Callable[[Any], None], limits: Limits | None = None, token: str | None = None
) -> Iterator[Runtime]:
    """A running `Runtime` around the policy that Triton serves at `url`. Leaving it stops the robot."""
    from wayforge_serving.client import open_served

    if not url.startswith("grpc://"):
        raise InputError(f"a robot needs Triton's gRPC address, such as grpc://127.0.0.1:8001, and not {url}.")
    limits = limits or Limits()
    with closing(open_served(url, token, limits.decision_age)) as policy, Runtime(policy, output, limits) as runtime:
        yield runtime
