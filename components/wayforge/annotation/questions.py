"""Questions for any VLM, and the cache that saves each from being asked twice."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from wayforge.contracts.errors import InputError

_HELD = 256  # questions whose pictures are in memory at once


class Question(NamedTuple):
    prompt: list[str | np.ndarray]
    """Text and [H, W, 3] uint8 images, in reading order."""
    longest: int
    """The tokens that a local model may answer with."""

    def key(self, identity: str) -> str:
        parts = [
            part if isinstance(part, str) else [part.shape, hashlib.sha256(part.tobytes()).hexdigest()]
            for part in self.prompt
        ]
        return digest(identity, self.longest, parts)


class Vlm(Protocol):
    name: str
    identity: str
    """It differs whenever the answers may."""

    def answer(self, questions: Sequence[Question]) -> Iterator[tuple[int, str]]:
        """Each question's number with its answer, as soon as that is known."""


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


@dataclass
class Cache:
    """It holds answers under the hashes of their questions, and the flywheel's students."""

    folder: Path
    progress: Callable[[str], None] = lambda said: None
    asked: int = 0
    recalled: int = 0

    def ask(self, vlm: Vlm, questions: Iterable[Question]) -> list[str]:
        """The answers in order, without the thoughts that some models put first."""
        self.folder.mkdir(parents=True, exist_ok=True)
        path, waiting, answers = self.folder / "answers.sqlite", iter(questions), list[str]()
        try:
            with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as store:
                store.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, answer TEXT)")
                while held := list(islice(waiting, _HELD)):
                    answers += self._answers(store, vlm, held)
                    self.progress(f"  {len(answers)} answers from {vlm.name}")
        except sqlite3.Error as error:
            raise InputError(f"cannot use the cache {path}: {error}. Remove it, or choose another --cache.") from error
        return [re.sub(r"(?s)^.*</think>", "", answer).strip() for answer in answers]

    def _answers(self, store: sqlite3.Connection, vlm: Vlm, questions: list[Question]) -> list[str]:
        def recall(key: str) -> tuple[str] | None:
            return store.execute("SELECT answer FROM answers WHERE key = ?", [key]).fetchone()

        keys = [question.key(vlm.identity) for question in questions]
        new = list({key: own for key, own in zip(keys, questions, strict=True) if not recall(key)}.items())
        for number, answer in vlm.answer([question for _, question in new]):
            store.execute("INSERT OR IGNORE INTO answers VALUES (?, ?)", [new[number][0], answer])
        self.asked, self.recalled = self.asked + len(new), self.recalled + len(keys) - len(new)
        return [answer for key in keys for answer in recall(key) or ()]
