"""The one closed loop: a pilot issues chunks, and robots follow them on a simulated clock."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol


class Running(Protocol):
    """One episode in progress."""

    error: str

    @property
    def over(self) -> bool: ...

    def take(self, chunk: Any) -> None:
        """Accept the pilot's chunk, or raise if it cannot be followed."""

    def advance(self, step: int) -> None:
        """Move the robot through one period."""


def drive[Run: Running](runs: Sequence[Run], pilot: Callable[[Sequence[Run], int], Sequence[Any]]) -> None:
    """Step all runs together until each is over.

    Given the live runs and the step number, the pilot returns for each a chunk, or the exception that fails it.
    """
    step = 0
    while live := [run for run in runs if not run.over]:
        for run, chunk in zip(live, pilot(live, step), strict=True):
            try:
                if isinstance(chunk, Exception):
                    raise chunk
                run.take(chunk)
            except Exception as error:
                run.error = f"{type(error).__name__}: {error}"
            else:
                run.advance(step)
        step += 1
