"""Scenes to a LeRobot dataset of demonstrations."""

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

from wayforge.tasks.splits import SceneSet
from wayforge.world.procedural.kinds import region_of
from wayforge_flows.stage import Needs, Stage
from wayforge_flows.trial import robot_conditions

SIMULATION = tuple(
    f"wayforge.{layer}" for layer in ("contracts", "world", "planning", "render", "robots", "tasks", "rollout")
)


def imported_files(*sets: SceneSet) -> list[Path]:
    files = [Path(region_of(folder)[0], "scene.npz") for scenes in sets for folder in scenes.imported]
    return files + [Path(scenes.furniture) for scenes in sets if scenes.furniture]


class Generate(Stage):
    name, folder, needs_a_model = "generate", "dataset", False
    needs: ClassVar[Needs] = "renderer"
    sources = (*SIMULATION, "wayforge.data.writer", "wayforge.data.schema", "wayforge.data.attempts")

    def settings(self) -> Any:
        config = self.config
        return (
            config.seed,
            config.task,
            config.renderer,
            (config.rig, config.body) if config.planar else config.humanoid,
            config.scenes.train,
            config.scenes.test,
            config.terms,
            config.generate,
        )

    def inputs(self) -> list[Path]:
        robot = self.config.humanoid.files if self.config.task == "traverse" else []
        return [*imported_files(self.config.scenes.train, self.config.scenes.test), *robot]

    @cached_property
    def _layout(self) -> tuple[list[str], list[tuple[str, list[int], int]]]:
        """The scenes; and for each shard its split, its episodes' scenes, and its first episode's number."""
        config, size = self.config.generate, self.config.generate.episodes_a_shard
        train, test = self._scenes()
        generated = len(train) - len(self.config.scenes.train.imported)
        counts = [config.episodes_a_scene] * generated + [config.episodes_an_imported_scene] * (len(train) - generated)
        episodes = {
            "train": [scene for scene, count in enumerate(counts) for _ in range(count)],
            "test": [
                len(train) + number * len(test) // config.held_out_episodes
                for number in range(config.held_out_episodes * bool(test))
            ],
        }
        return train + test, [
            (split, own[first : first + size], first)
            for split, own in episodes.items()
            for first in range(0, len(own), size)
        ]

    def _scenes(self) -> tuple[list[str], list[str]]:
        """Those that train, with the imported ones last, and those that test."""
        scenes, seed = self.config.scenes, self.config.seed
        return scenes.train.sources("train", seed), scenes.test.sources("test", seed)

    def __getstate__(self) -> dict:
        return {"config": self.config, "workspace": self.workspace}

    def plan(self) -> int:
        return len(self._layout[1])

    def _visits(self, index: int) -> Iterator[tuple[int, str, range]]:
        """A shard's scenes: each one's index, its name, and the numbers of its episodes."""
        sources, shards = self._layout
        _, scenes, number = shards[index]
        for scene, group in groupby(scenes):
            count = len(list(group))
            yield scene, sources[scene], range(number, number + count)
            number += count

    def run_shard(self, index: int, work: Path) -> None:
        record = self._record_points if self.config.planar else self._record_traversals
        record(self._visits(index), work / f"{index}.parquet")

    def _record_points(self, visits: Iterator[tuple[int, str, range]], path: Path) -> None:
        from wayforge.data.writer import write_shard
        from wayforge.tasks.site import Site

        config = self.config
        sites = ((scene, Site(source, config.body, config.renderer), numbers) for scene, source, numbers in visits)
        drawn = ((scene, site, episode) for scene, site, numbers in sites for episode in self._draw(site, numbers))
        write_shard(path, config.rig, self._demonstrate(drawn), config.task)

    @property
    def _seed(self) -> int:
        return self.config.seed

    def _draw(self, site: Any, numbers: range) -> list:
        from wayforge.tasks.episodes import mixed_episodes, sample_episodes

        if self.config.task == "multitask":
            return mixed_episodes(site, numbers, self._seed, self.config.generate.cases)
        return sample_episodes(site, numbers, self._seed, "point/outdoors" if site.scene.outdoors else "point")

    def _demonstrate(self, drawn: Iterator[tuple]) -> Iterator[tuple[int, Any]]:
        from wayforge.rollout.demonstration import demonstrate

        return ((scene, demonstrate(site, episode, *self._recording)) for scene, site, episode in drawn)

    @property
    def _recording(self) -> tuple:
        return self.config.rig, self.config.terms, self.config.generate.variation, self.config.task == "multitask"

    def _record_traversals(self, visits: Iterator[tuple[int, str, range]], path: Path) -> None:
        from wayforge.data.attempts import write_attempts
        from wayforge.rollout.pet import attempt
        from wayforge.tasks.site import Site
        from wayforge.tasks.traverse import BODY, sample_traversals

        config = self.config
        sites = ((scene, Site(source, BODY, config.renderer), numbers) for scene, source, numbers in visits)
        tried = (
            (
                scene,
                episode,
                attempt(
                    site, episode, config.humanoid, config.terms, config.generate.variation, config.generate.filtered
                ),
            )
            for scene, site, numbers in sites
            for episode in sample_traversals(site, numbers, config.seed, config.generate.plain)
        )
        write_attempts(path, config.humanoid.rig, tried)

    def finalise(self, work: Path, output: Path) -> dict:
        from wayforge.data.schema import Description
        from wayforge.data.writer import finalise

        config, (sources, shards) = self.config, self._layout
        files = [(split, work / f"{index}.parquet") for index, (split, *_) in enumerate(shards)]
        planned, tallies = Description(config.rig, config.body, sources, [], [], config.task), {}
        if config.task == "traverse":
            from wayforge.data.attempts import gather_attempts
            from wayforge.tasks.traverse import BODY

            planned = Description(
                config.humanoid.rig, BODY, sources, [], [], config.task, robot_conditions(config.humanoid)
            )
            tallies = gather_attempts([path for _, path in files], output)
        info = finalise(files, output, planned)
        return {"scenes": len(sources), "episodes": info["total_episodes"], "frames": info["total_frames"], **tallies}
