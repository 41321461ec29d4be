"""Reads frames from a dataset's files, and streams them in an order that depends on the seed alone."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import simplejpeg

from wayforge.contracts.errors import InputError
from wayforge.contracts.language import PLANAR_TASKS
from wayforge.data import schema

_WINDOW_BYTES = 400 * 2**20  # of files, shuffled together in memory


class Frames:
    """Some of a dataset's files in memory, their images still compressed. Index it by column name."""

    def __init__(self, folder: Path, files: Sequence[int]) -> None:
        self.description = schema.Description.read(folder)
        self.folder, self.rig = folder, self.description.rig
        numeric = {name: feature for name, feature in self.description.features.items() if feature["dtype"] != "image"}
        parts: dict[str, list[np.ndarray]] = {name: [] for name in numeric}
        self._jpegs: list[list[bytes]] = [[] for _ in self.rig.names]
        for number in files:
            table = pq.read_table(schema.data_file(folder, number), use_threads=False)
            for name, feature in numeric.items():
                parts[name].append(schema.from_arrow(table[name], feature))
            for jpegs, name in zip(self._jpegs, self.rig.names, strict=True):
                jpegs += table[schema.image_key(name)].combine_chunks().field("bytes").to_pylist()
        self._columns = {name: np.concatenate(arrays) for name, arrays in parts.items()}

    def __len__(self) -> int:
        return len(self["index"])

    def __getitem__(self, name: str) -> np.ndarray:
        return self._columns[name]

    @cached_property
    def instructions(self) -> list[str]:
        return read_instructions(self.folder)

    @cached_property
    def requests(self) -> dict[str, tuple[str, ...]]:
        """For each task of a multitask dataset, its different instructions."""
        numbers = (np.unique(self["task_index"][self["task.kind"] == kind]) for kind in range(len(PLANAR_TASKS)))
        return {task: tuple(self.instructions[n] for n in own) for task, own in zip(PLANAR_TASKS, numbers, strict=True)}

    @cached_property
    def step_began(self) -> np.ndarray:
        """For each row of a multitask dataset, the first row of its instruction's step."""
        news = (self["frame_index"] == 0) | (np.diff(self["task.step"], prepend=0) != 0)
        return np.maximum.accumulate(np.arange(len(self)) * news)

    def images(self, rows: np.ndarray, views: Sequence[int] | None = None) -> np.ndarray:
        """[*rows.shape, V, H, W, 3] uint8."""
        cameras = self._jpegs if views is None else [self._jpegs[view] for view in views]
        images = np.empty((rows.size, len(cameras), self.rig.height, self.rig.width, 3), np.uint8)
        for frame, row in zip(images, rows.ravel().tolist(), strict=True):
            for image, jpegs in zip(frame, cameras, strict=True):
                simplejpeg.decode_jpeg(jpegs[row], buffer=image)
        return images.reshape(*rows.shape, *images.shape[1:])

    def earlier(self, rows: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """The rows that many seconds before `rows`, or the first of their episodes. Broadcasts."""
        return rows - np.minimum(np.rint(np.multiply(seconds, schema.FPS)).astype(int), self["frame_index"][rows])


def flipped(images: np.ndarray) -> np.ndarray:
    """Left to right. `take` moves whole pixels, several times faster than copying a reversed view."""
    return images.take(np.arange(images.shape[-2])[::-1], axis=-2)


def read_instructions(folder: Path, split: str | None = None) -> list[str]:
    """All of them, as `task_index` numbers them; or else each episode's of one split."""
    if split is None:
        return pq.read_table(folder / "meta/tasks.parquet")["task"].to_pylist()
    episodes = pq.read_table(folder / "meta/episodes").to_pandas()
    files = episodes["data/chunk_index"] * schema.FILES_A_CHUNK + episodes["data/file_index"]
    return [tasks[0] for tasks in episodes["tasks"][files.isin(schema.Description.read(folder).files_of(split))]]


class Stream:
    """An endless shuffle of a dataset's training frames, in which any position can be read directly.

    Each epoch deals the files into windows that fit in memory, and shuffles the frames within each. With
    `upsampling`, which gives each row a weight, rows are drawn in those proportions. One of several `lanes` has its
    own files, and that share of the memory.
    """

    def __init__(
        self,
        folder: Path,
        seed: int,
        upsampling: Callable[[Frames], np.ndarray] | None = None,
        lane: int = 0,
        lanes: int = 1,
    ) -> None:
        self.folder, self.seed, self._upsampling = folder, seed, upsampling
        description = schema.Description.read(folder)
        self._files = np.array(description.files_of("train")[lane::lanes])
        if not len(self._files):
            raise InputError(f"{folder} has no training frames. Add scenes under scenes.train.")
        self._sizes = np.array([file["frames"] for file in description.files])
        size = sum(schema.data_file(folder, number).stat().st_size for number in self._files)
        self._windows = min(size * lanes // _WINDOW_BYTES + 1, len(self._files))
        self._loaded: tuple[tuple[int, int], Frames, np.ndarray] | None = None

    def take(self, position: int, count: int) -> tuple[Frames, np.ndarray]:
        """The frames and rows of `count` samples from `position`. At the end of a window they wrap to its start."""
        epoch, offset = divmod(position, int(self._sizes[self._files].sum()))
        windows = np.array_split(np.random.default_rng([self.seed, epoch]).permutation(self._files), self._windows)
        starts = np.cumsum([0, *(self._sizes[files].sum() for files in windows)])
        window = int(np.searchsorted(starts, offset, side="right")) - 1
        if self._loaded is None or self._loaded[0] != (epoch, window):
            self._loaded = None  # free the old window before reading the next
            frames = Frames(self.folder, windows[window].tolist())
            rng, rows = np.random.default_rng([self.seed, epoch, window]), np.arange(len(frames))
            if self._upsampling:
                shares = np.cumsum(self._upsampling(frames))
                rows = np.searchsorted(shares, (rows + rng.random()) * shares[-1] / len(rows))
            self._loaded = (epoch, window), frames, rng.permutation(rows)
        _, frames, order = self._loaded
        return frames, order.take(offset - starts[window] + np.arange(count), mode="wrap")
