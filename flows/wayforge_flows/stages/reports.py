"""The stage that scores on the test scenes and writes the report, for each task."""

from pathlib import Path
from typing import Any

from wayforge.evaluation.metrics import summarise
from wayforge.tasks.cases import CASES
from wayforge_flows.config import RunConfig
from wayforge_flows.stages.generate import Generate
from wayforge_flows.stages.score import Gate, Scoring, curves
from wayforge_flows.stages.train import Posttrain
from wayforge_flows.trial import Trial, conditions, stress_trials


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
        facts = (
            result | _planar_facts(self) | {"scene_count": len({own["episode"]["scene"] for own in records[chosen]})}
        )
        rig = Rig.from_dict(read_manifest(self.checkpoint(chosen))["rig"])
        (output / "report.html").write_text(
            render_report(facts, curves(self), [records[chosen]], rig, config.body), "utf-8"
        )
        return result


class MultitaskReport(Scoring):
    """The chosen checkpoint in each case, beside its control and the expert."""

    name, folder, split, tasks = "report", "evaluation", "test", ("multitask",)
    subject_count = 5

    def inputs(self) -> list[Path]:
        return [*super().inputs(), self.output_of(Gate)]

    def subjects(self) -> dict[str, list[Trial]]:
        chosen, subjects = self.checkpoint(self.result_of(Gate)["chosen"]), dict[str, list[Trial]]()
        for case in self.cases:
            subjects |= {
                case: self.trials_of(chosen, None, case),
                f"{case} expert": self.trials_of("expert", None, case),
            }
            if control := CASES[case].control:
                subjects[f"{case} {control}"] = self.trials_of(chosen, control, case)
        return subjects

    def finalise(self, work: Path, output: Path) -> dict:
        from wayforge.evaluation.report import render_report

        records, gate, config = self.gather(work, output), self.result_of(Gate), self.config
        scores = {name: summarise(own) for name, own in records.items()}
        result = {"scores": scores, "logs": self.on_logs(self.checkpoint(gate["chosen"]))}
        facts = result | _planar_facts(self) | {"cases": {case: CASES[case] for case in self.cases}}
        page = render_report(facts, curves(self), [records[case] for case in self.cases], config.rig, config.body)
        (output / "report.html").write_text(page, "utf-8")
        return result


def _planar_facts(stage: Scoring) -> dict:
    gate, config = stage.result_of(Gate), stage.config
    return {
        "split_by": conditions(config)["split_by"],
        "chosen": gate["chosen"],
        "validation": gate["scores"],
        "safety": stage.result_of(Posttrain)["safety"],
        "terms": config.terms,
        "body": config.body,
        "renderer": config.renderer,
    }


class TraverseReport(Scoring):
    """The trained policy beside the expert, or else the expert with and without editing."""

    name, folder, split, tasks = "report", "evaluation", "test", ("traverse",)
    needs_a_model = False

    def settings(self) -> Any:
        return self.config.evaluate.videos, *super().settings()

    def inputs(self) -> list[Path]:
        return [self.output_of(Generate), *super().inputs()]

    def subjects(self) -> dict[str, list[Trial]]:
        if self.config.trains:
            return {"sft": self.trials_of(self.checkpoint("sft")), "expert": self.trials_of("expert")}
        return {"expert": self.trials_of("expert"), "no-editing": self.trials_of("expert", "no-editing")}

    def finalise(self, work: Path, output: Path) -> dict:
        from wayforge.evaluation.traversal_report import render_traversal_report

        records, config = self.gather(work, output), self.config
        scores = {name: summarise(own) for name, own in records.items()}
        facts = {
            "scores": scores,
            "chosen": (chosen := next(iter(records))),
            "conditions": conditions(config),
            "dataset": self.result_of(Generate),
            "scene_count": len({record["episode"]["scene"] for record in records["expert"]}),
        }
        page = render_traversal_report(facts, records[chosen], config.humanoid, config.evaluate.videos)
        (output / "report.html").write_text(page, "utf-8")
        return {"scores": scores}


def report_of(config: RunConfig) -> type[Scoring]:
    reports: dict[str, type[Scoring]] = {"point": Report, "multitask": MultitaskReport, "traverse": TraverseReport}
    return reports[config.task]
