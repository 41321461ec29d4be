"""Closed-loop scores: on the validation scenes to choose a checkpoint, then on the test scenes to report it."""

import json
from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from wayforge.evaluation.metrics import summarise
from wayforge.tasks.cases import CASES
from wayforge.tasks.splits import SceneSet, Split
from wayforge_flows.config import RunConfig
from wayforge_flows.logs import open_loop
from wayforge_flows.stage import Stage
from wayforge_flows.stages.dagger import imitator
from wayforge_flows.stages.generate import SIMULATION, imported_files
from wayforge_flows.stages.train import Posttrain
from wayforge_flows.trial import Trial, sources_of, trials

_LESSER = 4  # times fewer episodes, for a case that has no control


def trainers(config: RunConfig) -> dict[str, type[Stage]]:
    """The stages that leave a checkpoint, by its name."""
    stages: dict[str, type[Stage]] = {"sft": imitator(config.dagger.rounds), "grpo": Posttrain}
    return {name: stage for name, stage in stages.items() if config.trains and config.task in stage.tasks}


class Scoring(Stage):
    """Its output has a `<name>.json` of episode records for each thing scored."""

    split: ClassVar[Split]
    needs, subject_count = "scoring", 2
    sources = (*SIMULATION, "wayforge.models", "wayforge.evaluation", "wayforge.data.reader", "wayforge_flows.trial")

    @abstractmethod
    def subjects(self) -> dict[str, list[Trial]]: ...

    @property
    def scenes(self) -> SceneSet:
        return getattr(self.config.scenes, self.split)

    def settings(self) -> Any:
        config = self.config
        episodes = config.evaluate.episodes if self.split == "test" else config.evaluate.validation_episodes
        robot = config.body if config.planar else config.humanoid
        return (
            config.seed,
            config.renderer,
            robot,
            self.scenes,
            config.terms,
            config.evaluate.batch,
            self.cases,
            episodes,
        )

    def inputs(self) -> list[Path]:
        robot = self.config.humanoid.files if self.config.task == "traverse" else []
        trained = map(self.output_of, trainers(self.config).values())
        return [*trained, *imported_files(self.scenes), *robot, *map(Path, self.config.evaluate.logs)]

    def on_logs(self, checkpoint: Path) -> dict | None:
        logs = self.config.evaluate.logs
        return open_loop(self.config, checkpoint, logs, self.split) if logs else None

    def checkpoint(self, name: str) -> Path:
        return self.output_of(trainers(self.config)[name]) / "policy"

    @cached_property
    def cases(self) -> dict[str, list[str]]:
        """Each that is scored, with the scenes that suit it."""
        config = self.config
        if config.task != "multitask":
            return {"point": self.scenes.sources(self.split, config.seed)}
        from wayforge.tasks.episodes import suits
        from wayforge.tasks.site import Site

        sites = [Site(source, config.body) for source in self.scenes.imported]
        generated = self.scenes.model_copy(update={"imported": ()})
        found = {
            case: sources_of(generated, self.split, config.seed, case)
            + [own.source for own in sites if suits(own, case)]
            for case in config.evaluate.cases
        }
        return {case: sources for case, sources in found.items() if sources}

    def trials_of(self, policy: str | Path, control: str | None = None, case: str | None = None) -> list[Trial]:
        """Of one case, or else of all that gate."""
        cases = [case] if case else [own for own in self.cases if CASES[own].control] or list(self.cases)
        counts = {own: -(-self.settings()[-1] // (1 if CASES[own].control else _LESSER)) for own in cases}
        return [
            trial
            for own, count in counts.items()
            for trial in trials(self.config, str(policy), self.cases[own], count, control, None, own)
        ]

    def _shards(self) -> list[tuple[str, Trial]]:
        """Batch by batch, so that a worker meets the same scenes again while it still has them."""
        shards = [(name, trial) for name, own in self.subjects().items() for trial in own]
        return sorted(shards, key=lambda shard: shard[1].part.start)

    def plan(self) -> int:
        return len(self._shards())

    def likely_shards(self) -> int:
        return self.subject_count * len(self.trials_of("expert"))

    def run_shard(self, index: int, work: Path) -> None:
        (work / f"{index}.json").write_text(json.dumps(self._shards()[index][1]()))

    def gather(self, work: Path, output: Path) -> dict[str, list[dict]]:
        records: dict[str, list[dict]] = {}
        for index, (name, _) in enumerate(self._shards()):
            records.setdefault(name, []).extend(json.loads((work / f"{index}.json").read_bytes()))
        for name, own in records.items():
            (output / f"{name.replace('/', '-')}.json").write_text(json.dumps(own))
        return records


def choose(scores: dict[str, dict], grpo_finite: bool) -> str:
    """GRPO's checkpoint, unless its training broke down or it navigates worse than the SFT one that it came from."""
    return "grpo" if grpo_finite and scores["grpo"]["sr"] >= scores["sft"]["sr"] else "sft"


class Gate(Scoring):
    name, folder, split = "gate", "gate", "validation"

    def subjects(self) -> dict[str, list[Trial]]:
        return {name: self.trials_of(self.checkpoint(name)) for name in trainers(self.config)}

    def finalise(self, work: Path, output: Path) -> dict:
        scores = {name: summarise(own) for name, own in self.gather(work, output).items()}
        chosen = choose(scores, self.result_of(Posttrain)["finite"]) if "grpo" in scores else "sft"
        return {"scores": scores, "chosen": chosen, "logs": self.on_logs(self.checkpoint(chosen))}


def curves(stage: Stage) -> dict[str, list[dict]]:
    """Every training curve of the run, by name."""
    found: dict[str, list[dict]] = {}
    for trainer in [*map(imitator, range(stage.config.dagger.rounds)), *trainers(stage.config).values()]:
        stored = json.loads((stage.output_of(trainer) / "curves.json").read_bytes())
        found |= {f"{trainer.folder} {name}" if name in found else name: rows for name, rows in stored.items()}
    return found
