"""A dataset's text while it is being annotated, and the new dataset that it becomes."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wayforge.contracts.errors import InputError
from wayforge.contracts.language import PLANAR_TASKS
from wayforge.data import schema
from wayforge.data.reader import Frames
from wayforge.data.writer import finalise

_TEXT = "task.step", "task.reasoning"


@dataclass(eq=False)
class Episode:
    number: int
    file: int
    rows: np.ndarray
    """In that file."""
    scene: int
    task: str
    instruction: str
    columns: dict[str, np.ndarray]
    """Those of `_TEXT`, in a multitask dataset."""
    labelled: dict[str, Any] = field(default_factory=dict)
    """What a model wrote of it, by job."""


class Draft:
    def __init__(self, folder: Path) -> None:
        self.folder, self.description = folder, schema.Description.read(folder)
        self.dropped: set[int] = set()
        """Scenes."""
        self._file = lru_cache(1)(lambda number: Frames(folder, [number]))
        try:
            self._episodes = [own for number in range(len(self.description.files)) for own in self._read(number)]
        except (OSError, ValueError, LookupError, pa.ArrowException) as error:
            raise InputError(f"{folder} is damaged: {error}. Restore it, or generate it again.") from error

    def _read(self, file: int) -> Iterator[Episode]:
        frames, in_words = self._file(file), self.description.task == "multitask"
        for rows in np.split(np.arange(len(frames)), np.flatnonzero(frames["frame_index"] == 0)[1:]):
            number, scene, said = (
                int(frames[name][rows[0]]) for name in ("episode_index", "scene_index", "task_index")
            )
            task = PLANAR_TASKS[frames["task.kind"][rows[0]]] if in_words else self.description.task
            columns = {name: frames[name][rows] for name in _TEXT if in_words}
            yield Episode(number, file, rows, scene, task, frames.instructions[said], columns)

    def frames(self, episode: Episode) -> Frames:
        """Its file. One is held at a time, so episodes are best visited in order."""
        return self._file(episode.file)

    def views(self, episode: Episode, frame: int) -> list[str | np.ndarray]:
        """Each camera's name, then its picture."""
        pairs = zip(self.description.rig.names, self.frames(episode).images(episode.rows[frame]), strict=True)
        return [part for name, image in pairs for part in (f"\n{name.capitalize()} camera:", image)]

    def training(self, *tasks: str) -> list[Episode]:
        """Held-out episodes keep their ground truth, so that scores on them stay comparable."""
        files = set(self.description.files_of("train"))
        return [own for own in self.kept if own.file in files and own.task in (tasks or [own.task])]

    @property
    def kept(self) -> list[Episode]:
        files = set(self.description.files_of("train"))
        return [own for own in self._episodes if not (own.scene in self.dropped and own.file in files)]

    def write(self, folder: Path, scratch: Path, labelled_by: str) -> None:
        """Pictures are carried over byte for byte."""
        shards = []
        for file, group in groupby(self.kept, lambda own: own.file):
            shards.append((self.description.files[file]["split"], scratch / f"{file}.parquet"))
            pq.write_table(self._shard(file, list(group)), shards[-1][1])
        finalise(shards, folder, replace(self.description, labelled_by=labelled_by))

    def _shard(self, file: int, episodes: list[Episode]) -> pa.Table:
        """As `write_shard` would have made it."""
        table = pq.read_table(schema.data_file(self.folder, file)).take(np.concatenate([own.rows for own in episodes]))
        numbers = np.repeat(range(len(episodes)), [len(own.rows) for own in episodes])
        columns = {"index": np.arange(len(table)), "episode_index": numbers, "task_index": 0 * numbers}
        columns |= {name: np.concatenate([own.columns[name] for own in episodes]) for name in episodes[0].columns}
        for name, values in columns.items():
            column = schema.to_arrow(values, self.description.features[name])
            table = table.set_column(table.column_names.index(name), name, column)
        notes = {
            "fingerprints": {own.scene: self.description.fingerprints[own.scene] for own in episodes},
            "instructions": [own.instruction for own in episodes],
        }
        return table.replace_schema_metadata({name: json.dumps(note) for name, note in notes.items()})


def spread[Item](items: Sequence[Item], most: int | None) -> list[Item]:
    """At most so many, evenly spaced from the first."""
    count = min(most or len(items), len(items))
    return [items[number * len(items) // count] for number in range(count)]
