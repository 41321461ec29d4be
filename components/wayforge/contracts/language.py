"""The tasks that the planar robot is given in words, and how a route's instruction falls into steps."""

import re
from collections.abc import Sequence
from functools import lru_cache

from wayforge.contracts.errors import InputError

PLANAR_TASKS = ("point", "instruction", "object", "poi", "follow")
_BREAK = re.compile(r"(?<=[.!?;])\s+|[。！？；।؟\n]\s*|,?\s+(?:and\s+)?then\s+", re.IGNORECASE)  # noqa: RUF001


def check_task(task: str, instruction: str, known: Sequence[str]) -> None:
    if task not in known:
        raise InputError(f"this policy does not take the task {task!r:.40}. It takes: {', '.join(known)}.")
    if task != "point" and not instruction.strip():
        raise InputError(f"the task {task} needs an instruction")


@lru_cache(256)
def steps_of(instruction: str) -> tuple[str, ...]:
    """One for each sentence, line or "then"."""
    steps = (re.sub(r"(?i)^then,?\s+", "", part.strip(" \r\t.!?;,")) for part in _BREAK.split(instruction))
    return tuple(step for step in steps if any(map(str.isalpha, step))) or (instruction,)


def mirrored(text: str) -> str:
    return re.sub(r"\b(?:(left)|right)\b", lambda side: "right" if side[1] else "left", text, flags=re.IGNORECASE)


def progress_in_words(instruction: str, step: int) -> str:
    """The done / current reasoning of ABot-N1 4.2.2."""
    steps = steps_of(instruction)
    return f"Done: {steps[step - 1] if step else 'nothing yet'}. Current: {steps[step]}."
