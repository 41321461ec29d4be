"""Errors that users are meant to read, and keeping one robot's from the others."""

from collections.abc import Callable, Sequence
from typing import Any


class InputError(Exception):
    """Something the user gave cannot be used. The message names it, the cause and the fix."""


def isolated[Robot](
    ask: Callable[[Sequence[Robot]], Sequence[Any]], robots: Sequence[Robot], fatal: Any = InputError
) -> list[Any]:
    """An answer or an exception for each. If the batch raises any but a `fatal` one, each is asked again alone."""
    try:
        return [answer for _, answer in zip(robots, ask(robots), strict=True)]
    except fatal:
        raise
    except Exception as error:
        return [error] if len(robots) == 1 else [isolated(ask, [robot], fatal)[0] for robot in robots]
