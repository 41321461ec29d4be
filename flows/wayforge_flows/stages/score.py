"""Closed-loop scores: on the validation scenes to choose a checkpoint, then on the test scenes to report it."""

import json
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from wayforge.evaluation.metrics import summarise
from wayforge.tasks.splits import SceneSet, Split
from wayforge_flows.config import RunConfig
from wayforge_flows.logs import open_loop
from wayforge_flows.stage import Stage
from wayforge_flows.stages.generate import SIMULATION, imported_files
from wayforge_flows.stages.train import Posttrain, Train
from wayforge_flows.trial import Trial, conditions, stress_trials, trials


def trainers(config: RunConfig) -> dict[str, type[Stage]]:
    """The stages that leave a checkpoint, by its name."""
    stages: dict[str, type[Stage]] = {"sft": Train, "grpo": Posttrain}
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
        robot = config.body if config.task == "point" else config.humanoid
        return config.seed, config.renderer, robot, self.scenes, config.terms, config.evaluate.batch, episodes

    def inputs(self) -> list[Path]:
        robot = self.config.humanoid.files if self.config.task == "traverse" else []
        trained = map(self.output_of, trainers(self.config).values())
        return [*trained, *imported_files(self.scenes), *robot, *map(Path, self.config.evaluate.logs)]

    def on_logs(self, checkpoint: Path) -> dict | None:
        logs = self.config.evaluate.logs
        return open_loop(self.config, checkpoint, logs, self.split) if logs else None

    def checkpoint(self, name: str) -> Path:
        return self.output_of(trainers(self.config)[name]) / "policy"

    def trials_of(self, policy: str | Path, control: str | None = None) -> list[Trial]:
        return trials(
            self.config, str(policy), self.scenes.sources(self.split, self.config.seed), self.settings()[-1], control
        )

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
            (output / f"{name}.json").write_text(json.dumps(own))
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


class Report(Scoring):
    name, folder, split, tasks = "report", "evaluation", "test", ("point",)
    subject_count = 6

    def settings(self) -> Any:
        return self.config.evaluate.stressed_episodes, *super().settings()

    def inputs(self) -> list[Path]:
        return [*super().inputs(), self.output_of(Gate)]

    def subjects(self) -> dict[str, list[Trial]]:
        chosen = self.checkpoint(self.result_of(Gate)["chosen"])
        return {
            **{name: self.trials_of(self.checkpoint(name)) for name in ("grpo", "sft")},
            **{control: self.trials_of(chosen, control) for control in ("no-pixel", "shuffled-images")},
            **{baseline: self.trials_of(baseline) for baseline in ("straight", "expert")},
            **self._stressed(chosen),
        }

    def _stressed(self, checkpoint: Path) -> dict[str, list[Trial]]:
        count = self.config.evaluate.stressed_episodes
        return stress_trials(self.config, str(checkpoint), count) if count else {}

    def finalise(self, work: Path, output: Path) -> dict:
        from wayforge.contracts.cameras import Rig
        from wayforge.evaluation.report import render_report
        from wayforge.models.manifest import read_manifest

        records, gate, config = self.gather(work, output), self.result_of(Gate), self.config
        chosen, scores = gate["chosen"], {name: summarise(own) for name, own in records.items()}
        robustness = {name: scores.pop(name) for name in self._stressed(self.checkpoint(chosen))}
        result = {"scores": scores, "robustness": robustness, "logs": self.on_logs(self.checkpoint(chosen))}
        facts = result | {
            "split_by": conditions(config)["split_by"],
            "chosen": chosen,
            "validation": gate["scores"],
            "safety": self.result_of(Posttrain)["safety"],
            "scene_count": len({record["episode"]["scene"] for record in records[chosen]}),
            "terms": config.terms,
            "body": config.body,
            "renderer": config.renderer,
        }
        rig = Rig.from_dict(read_manifest(self.checkpoint(chosen))["rig"])
        (output / "report.html").write_text(
            render_report(facts, curves(self), records[chosen], rig, config.body), "utf-8"
        )
        return result


def curves(stage: Stage) -> dict[str, list[dict]]:
    """Every training curve of the run, by name."""
    stored = (
        json.loads((stage.output_of(trainer) / "curves.json").read_bytes())
        for trainer in trainers(stage.config).values()
    )
    return {name: rows for own in stored for name, rows in own.items()}
