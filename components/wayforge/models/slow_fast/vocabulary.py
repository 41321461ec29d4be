"""Bearings, distances and pixels as single tokens."""

import numpy as np

from wayforge.contracts.cameras import UNSEEN, Rig
from wayforge.contracts.frames import bearing
from wayforge.contracts.language import PLANAR_TASKS

BEARINGS = 96
DISTANCES = np.geomspace(0.2, 60, 48)  # m
TASK, ANSWER, NONE, UNSEEN_ROW = "<point_goal>", "<affordance>", "<none>", "<unseen>"
THINK, PROGRESS, TARGET, STAY, ADVANCE, ABSENT = "<think>", "<progress>", "<target>", "<stay>", "<advance>", "<absent>"
OPENERS = dict.fromkeys(PLANAR_TASKS, TARGET) | {"point": ANSWER, "instruction": PROGRESS, "object": THINK}
"""The token that each task's prompt ends with."""


def task_token(task: str) -> str:
    return f"<{task}_goal>"


def plain(text: str) -> str:
    """Users' text, which must not spell a token."""
    return text.replace("<", " ")


class Vocabulary:
    """An answer is a direction and a row: `<front_20><row_41>`, or `<bearing_3><unseen>` where no camera looks."""

    def __init__(self, rig: Rig, columns: int, rows: int, speaks: bool = False) -> None:
        self.rig, self.column_count, self.row_count = rig, columns, rows
        self.bearings = [f"<bearing_{index}>" for index in range(BEARINGS)]
        self.distances = [f"<distance_{index}>" for index in range(len(DISTANCES))]
        self.directions = [f"<view_{name}_{index}>" for name in rig.names for index in range(columns)] + self.bearings
        self.rows = [f"<row_{index}>" for index in range(rows)] + [UNSEEN_ROW]
        self.tokens = [TASK, ANSWER, NONE, *self.directions, *self.rows, *self.distances]
        if speaks:
            self.tokens += [THINK, PROGRESS, TARGET, STAY, ADVANCE, ABSENT, *map(task_token, list(OPENERS)[1:])]
        self.seen_directions = len(rig.cameras) * columns
        around = ((np.arange(BEARINGS) + 0.5) / BEARINGS * 2 - 1) * np.pi
        self.direction_bearings = np.concatenate([rig.column_bearings(columns).ravel(), around])

    def spell_points(self, points: np.ndarray) -> list[str]:
        """A bearing and a distance for each point [N, 2]."""
        known = np.nan_to_num(points)
        turns = ((bearing(known) / (2 * np.pi) + 0.5) * BEARINGS).astype(int) % BEARINGS
        reach = np.searchsorted(np.sqrt(DISTANCES[1:] * DISTANCES[:-1]), np.hypot(*known.T))
        bins = zip(np.isnan(points[:, 0]).tolist(), turns.tolist(), reach.tolist(), strict=True)
        return [NONE * 2 if absent else self.bearings[turn] + self.distances[far] for absent, turn, far in bins]

    def spell_pixels(self, pixels: np.ndarray) -> list[str]:
        view, u, v = np.nan_to_num(pixels).T
        column = view * self.column_count + (u * self.column_count).astype(int).clip(0, self.column_count - 1)
        direction = np.where(
            view == UNSEEN, self.seen_directions + (u * BEARINGS).astype(int) % BEARINGS, column
        ).astype(int)
        row = np.where(view == UNSEEN, self.row_count, (v * self.row_count).astype(int).clip(0, self.row_count - 1))
        bins = zip(np.isnan(pixels[:, 0]).tolist(), direction.tolist(), row.tolist(), strict=True)
        return [NONE * 2 if absent else self.directions[across] + self.rows[down] for absent, across, down in bins]

    def pixels(self, direction: np.ndarray, row: np.ndarray) -> np.ndarray:
        """Pixels [N, 3] from indices into `directions` and `rows`; NaN where either is -1, or the two disagree."""
        view, column = np.divmod(direction, self.column_count)
        seen = np.column_stack([view, (column + 0.5) / self.column_count, (row + 0.5) / self.row_count])
        unseen = np.column_stack([0 * row + UNSEEN, (direction - self.seen_directions + 0.5) / BEARINGS, 0 * row])
        is_seen = direction < self.seen_directions
        valid = (direction >= 0) & (row >= 0) & (is_seen == (row < self.row_count))
        return np.where(valid[:, None], np.where(is_seen[:, None], seen, unseen), np.nan)
