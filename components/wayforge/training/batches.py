"""Batches from weighted datasets. Each depends on its place in the sample order and on the seed alone."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from datasets import Dataset

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.data.reader import Frames, Stream
from wayforge.data.schema import Description
from wayforge.training.config import Schedule

Collate = Callable[[list[dict]], dict]


def batches(
    rig: Rig, task: str, datasets: Mapping[Path, float], seed: int, lanes: int,
    encode: Callable[[Frames, np.ndarray, np.random.Generator], dict],
    upsampling: Callable[[Frames], np.ndarray] | None = None,
) -> Collate:  # fmt: skip
    """A collator of `positions`. Each of a step's `lanes` micro-batches reads its own files, if there are enough."""
    for folder in datasets:
        data = Description.read(folder)
        if data.task not in (task, "point" if task == "multitask" else task):
            raise InputError(
                f"{folder} is a {data.task} dataset, and this model trains on {task}. Take it out of sft.datasets."
            )
        if data.rig != rig:
            raise InputError(
                f"{folder} was recorded with {data.rig}, and the model has {rig}. "
                "Use the same `robot` or `rig` for both, or sft.new_cameras to move a checkpoint to them."
            )
    folders, weights = list(datasets), np.array(list(datasets.values())) / sum(datasets.values())
    apart = [len(Description.read(folder).files_of("train")) >= lanes for folder in folders]
    stream = cache(lambda source, *lane: Stream(folders[source], seed, upsampling, *lane))

    def collate(examples: list[dict]) -> dict:
        first, count = examples[0]["position"], len(examples)
        step, lane = divmod(first // count, lanes)
        source, turn = _deal(weights, step + lane)  # staggered, so that one step mixes the datasets
        if apart[source]:
            frames, rows = stream(source, lane, lanes).take(turn * count, count)
        else:
            frames, rows = stream(source).take((turn * lanes + lane) * count, count)
        batch = encode(frames, rows, np.random.default_rng([seed, first]))
        return batch | {"seed": seed + first} if lanes > 1 else batch

    return collate


def ahead(collate: Collate, schedule: Schedule, ranks: int) -> Collate:
    """The same batches, each step's made by another thread during the step before."""
    thread, coming = ThreadPoolExecutor(1), dict[int, Future[dict]]()

    def take(examples: list[dict]) -> dict:
        first, count = examples[0]["position"], len(examples)
        for start in range(first, min(first + schedule.batch + 1, schedule.steps * schedule.batch), count * ranks):
            if start not in coming:
                coming[start] = thread.submit(collate, [{"position": start}] * count)
        return coming.pop(first).result()

    return take


def _deal(weights: np.ndarray, batch: int) -> tuple[int, int]:
    """Which dataset batch number `batch` comes from, and how many batches that dataset has given before."""
    for source, share in enumerate(weights[:-1] / np.cumsum(weights[::-1])[:0:-1]):
        taken = int(batch * share)
        if int((batch + 1) * share) > taken:
            return source, taken
        batch -= taken
    return len(weights) - 1, batch


def positions(schedule: Schedule) -> Dataset:
    return Dataset.from_dict({"position": np.arange(schedule.steps * schedule.batch)})
