"""The traverse task's report: the trained policy beside the expert, or else the expert with and without editing."""

from pathlib import Path
from typing import Any

from wayforge.evaluation.metrics import summarise
from wayforge_flows.config import RunConfig
from wayforge_flows.stages.generate import Generate
from wayforge_flows.stages.score import Report, Scoring
from wayforge_flows.trial import Trial, conditions


class TraverseReport(Scoring):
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
    return Report if config.task == "point" else TraverseReport
