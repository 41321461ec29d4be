"""Scenes to a LeRobot dataset of demonstrations."""

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from wayforge.tasks.splits import SceneSet
from wayforge_flows.stage import Stage

SIMULATION = tuple(
    f"wayforge.{layer}" for layer in ("contracts", "world", "planning", "render", "robots", "tasks", "rollout")
)


def imported_files(*sets: SceneSet) -> list[Path]:
    return [Path(folder, "scene.npz") for scenes in sets for folder in scenes.imported]


class Generate(Stage):
    name, folder = "generate", "dataset"
    sources = (*SIMULATION, "wayforge.data.writer", "wayforge.data.schema")

    def settings(self) -> Any:
        config = self.config
        return (
            config.seed,
            config.renderer,
            config.rig,
            config.body,
            config.scenes.train,
            config.scenes.test,
            config.terms,
            config.generate,
        )

    def inputs(self) -> list[Path]:
        return imported_files(self.config.scenes.train, self.config.scenes.test)

    @cached_property
    def _layout(self) -> tuple[list[str], list[tuple[str, list[int], int]]]:
        """The scenes; and for each shard its split, its episodes' scenes, and its first episode's number."""
        config, size = self.config.generate, self.config.generate.episodes_a_shard
        train, test = (
            self.config.scenes.train.sources("train", self.config.seed),
            self.config.scenes.test.sources("test", self.config.seed),
        )
        generated = self.config.scenes.train.generated
        counts = [config.episodes_a_scene] * generated + [config.episodes_an_imported_scene] * (len(train) - generated)
        episodes = {
            "train": [scene for scene, count in enumerate(counts) for _ in range(count)],
            "test": [
                len(train) + number * len(test) // config.held_out_episodes
                for number in range(config.held_out_episodes)
            ],
        }
        return train + test, [
            (split, own[first : first + size], first)
            for split, own in episodes.items()
            for first in range(0, len(own), size)
        ]

    def __getstate__(self) -> dict:
        return {"config": self.config, "workspace": self.workspace}

    def plan(self) -> int:
        return len(self._layout[1])

    def run_shard(self, index: int, work: Path) -> None:
        from wayforge.data.writer import write_shard
        from wayforge.rollout.demonstration import Demonstration, demonstrate
        from wayforge.tasks.point import sample_episodes
        from wayforge.tasks.site import Site

        config, (sources, shards) = self.config, self._layout

        def demonstrations(scenes: list[int], number: int) -> Iterator[tuple[int, Demonstration]]:
            for scene, group in groupby(scenes):
                site, count = Site(sources[scene], config.body, config.renderer), len(list(group))
                for episode in sample_episodes(site, range(number, number + count), config.seed):
                    yield scene, demonstrate(site, episode, config.rig, config.terms, config.generate.variation)
                number += count

        write_shard(work / f"{index}.parquet", config.rig, demonstrations(*shards[index][1:]))

    def finalise(self, work: Path, output: Path) -> dict:
        from wayforge.data.writer import finalise

        sources, shards = self._layout
        files = [(split, work / f"{index}.parquet") for index, (split, *_) in enumerate(shards)]
        info = finalise(files, output, self.config.rig, self.config.body, sources)
        return {"scenes": len(sources), "episodes": info["total_episodes"], "frames": info["total_frames"]}
