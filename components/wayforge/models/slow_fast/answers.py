"""The slow system's answers, and the one grammar by which they are written, decoded and parsed.

    point:        direction row <end>
    poi, follow:  target direction row <end>
    instruction:  (<stay> | <advance>) target direction row <end>
    object:       words <target> target direction row <end>

A target is a direction and a row, `<none><none>`, or `<absent><none>`.
"""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch

from wayforge.models.backbone import Continuation
from wayforge.models.slow_fast.vocabulary import ABSENT, ADVANCE, NONE, STAY, TARGET, Vocabulary, plain

LONGEST_ANSWER, _TAIL = 64, 6  # tokens; those that follow the words


class Answers(NamedTuple):
    pixel: np.ndarray
    """[B, 3]; NaN for an answer that breaks the grammar."""
    target: np.ndarray
    absent: np.ndarray
    advance: np.ndarray
    """The instruction's current step is done."""
    reasoning: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Answers":
        no = np.zeros(len(pixels), bool)
        return cls(pixels, np.full_like(pixels, np.nan), no, no.copy(), np.full(len(pixels), "", object))


class _Kind(IntEnum):
    OTHER, WORD, TARGET, PROGRESS, VIEW, BEARING, ROW, UNSEEN, NONE, ABSENT, END = range(11)


class _State(IntEnum):
    BROKEN, WORDS, PROGRESS, TARGET, TARGET_ROW, TARGET_UNSEEN, NO_TARGET, WAY, ROW, UNSEEN, END, DONE = range(12)


_FIRST = {"point": _State.WAY, "instruction": _State.PROGRESS, "object": _State.WORDS}
_NEXT = np.zeros((len(_State), len(_Kind)), int)
for _state, _moves in {
    _State.WORDS: {_Kind.WORD: _State.WORDS, _Kind.TARGET: _State.TARGET},
    _State.PROGRESS: {_Kind.PROGRESS: _State.TARGET},
    _State.TARGET: {
        _Kind.VIEW: _State.TARGET_ROW,
        _Kind.BEARING: _State.TARGET_UNSEEN,
        _Kind.NONE: _State.NO_TARGET,
        _Kind.ABSENT: _State.NO_TARGET,
    },
    _State.TARGET_ROW: {_Kind.ROW: _State.WAY},
    _State.TARGET_UNSEEN: {_Kind.UNSEEN: _State.WAY},
    _State.NO_TARGET: {_Kind.NONE: _State.WAY},
    _State.WAY: {_Kind.VIEW: _State.ROW, _Kind.BEARING: _State.UNSEEN},
    _State.ROW: {_Kind.ROW: _State.END},
    _State.UNSEEN: {_Kind.UNSEEN: _State.END},
    _State.END: {_Kind.END: _State.DONE},
}.items():
    _NEXT[_state, list(_moves)] = list(_moves.values())


class Schema:
    def __init__(self, vocabulary: Vocabulary, tokenizer: Any, size: int) -> None:
        """`size` is the number of logits."""
        self.vocabulary, self._tokenizer, known = vocabulary, tokenizer, tokenizer.get_vocab()
        self._ids = {token: known[token] for token in vocabulary.tokens if token in known}
        self._kinds, self._index = np.zeros(size, int), np.full(size, -1)
        self._kinds[list(set(known.values()) - set(tokenizer.added_tokens_decoder))] = _Kind.WORD
        self._kinds[tokenizer.eos_token_id] = _Kind.END
        for kind, tokens in {
            _Kind.TARGET: [TARGET],
            _Kind.PROGRESS: [STAY, ADVANCE],
            _Kind.VIEW: vocabulary.directions[: vocabulary.seen_directions],
            _Kind.BEARING: vocabulary.bearings,
            _Kind.ROW: vocabulary.rows[:-1],
            _Kind.UNSEEN: vocabulary.rows[-1:],
            _Kind.NONE: [NONE],
            _Kind.ABSENT: [ABSENT],
        }.items():
            self._kinds[[self._ids[token] for token in tokens if token in self._ids]] = kind
        self._directions, rows = (
            [self._ids[token] for token in own] for own in (vocabulary.directions, vocabulary.rows)
        )
        self._index[self._directions], self._index[rows] = range(len(self._directions)), range(len(rows))

    def spell(self, tasks: Sequence[str], answers: Answers) -> list[str]:
        """Without the end token."""
        ways, targets = self.vocabulary.spell_pixels(answers.pixel), self.vocabulary.spell_pixels(answers.target)
        for n, task in enumerate(tasks):
            heads = {
                "instruction": ADVANCE if answers.advance[n] else STAY,
                "object": plain(answers.reasoning[n]) + TARGET,
            }
            if task != "point":
                ways[n] = heads.get(task, "") + (ABSENT + NONE if answers.absent[n] else targets[n]) + ways[n]
        return ways

    def decode(
        self, continuation: Continuation, tasks: Sequence[str], may_lack: np.ndarray, reluctance: np.ndarray | float
    ) -> Answers:
        """Greedily, within the grammar. `reluctance` [B, directions] is taken from the affordance pixel's logits."""
        states, said = np.array([_FIRST.get(task, _State.TARGET) for task in tasks]), list[np.ndarray]()
        logits, lacks = continuation.logits, may_lack & np.isin(tasks, ("poi", "follow"))
        while True:
            allowed = _NEXT[states] > 0
            allowed[:, _Kind.ABSENT] &= lacks
            allowed[:, _Kind.WORD] &= len(said) < LONGEST_ANSWER - _TAIL
            scores = np.where(allowed[:, self._kinds], logits.cpu().numpy(), -np.inf)
            ways = scores[:, self._directions] - (states == _State.WAY)[:, None] * reluctance
            # Whether there is a target is weighed against all directions together.
            together = np.logaddexp.reduce(ways, 1) - np.nan_to_num(ways.max(1))
            scores[:, self._directions] = ways + np.where(states == _State.TARGET, together, 0)[:, None]
            said.append(np.where(states < _State.END, scores.argmax(1), self._tokenizer.eos_token_id))
            states = np.where(states < _State.END, _NEXT[states, self._kinds[said[-1]]], states)
            if np.isin(states, (_State.END, _State.BROKEN)).all():
                break
            logits = continuation.extend(torch.from_numpy(said[-1])[:, None].to(logits.device))[:, -1]
        rows = np.transpose([*said, np.full(len(tasks), end := self._tokenizer.eos_token_id)]).tolist()
        return self.parse(tasks, [row[: row.index(end) + 1] for row in rows])

    def parse(self, tasks: Sequence[str], answers: Sequence[list[int]]) -> Answers:
        """From token ids, each list with its end token."""
        parsed, indices = Answers.of(np.full((len(tasks), 3), np.nan)), np.full((len(tasks), 4), -1)
        for n, (task, answer) in enumerate(zip(tasks, answers, strict=True)):
            state = _FIRST.get(task, _State.TARGET)
            for kind in self._kinds[answer]:
                state = _NEXT[state, kind]
            if state == _State.DONE:
                tail = answer[-5:-1]
                indices[n, -len(tail) :] = self._index[tail]
                parsed.absent[n], parsed.advance[n] = (
                    self._kinds[tail[0]] == _Kind.ABSENT,
                    answer[0] == self._ids.get(ADVANCE),
                )
                if task == "object":
                    words = self._tokenizer.decode(answer[:-_TAIL]).strip()
                    parsed.reasoning[n] = re.sub(r"(?:^|\. )\w", lambda first: first[0].upper(), words)
        return parsed._replace(
            pixel=self.vocabulary.pixels(*indices.T[2:]), target=self.vocabulary.pixels(*indices.T[:2])
        )
