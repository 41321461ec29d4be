"""The traverse task's report: its expert on the test scenes, with and without motion editing."""

from pathlib import Path
from typing import Any

from wayforge.evaluation.metrics import summarise
from wayforge_flows.stages.generate import Generate, imported_files
from wayforge_flows.stages.score import Scoring
from wayforge_flows.trial import Trial, conditions


class ExpertReport(Scoring):
    name, folder, split, tasks = "report", "evaluation", "test", ("traverse",)

    def settings(self) -> Any:
        return self.config.humanoid, self.config.evaluate.videos, *super().settings()

    def inputs(self) -> list[Path]:
        return [self.output_of(Generate), *imported_files(self.scenes), *self.config.humanoid.files]

    def subjects(self) -> dict[str, list[Trial]]:
        return {"expert": self.trials_of("expert"), "no-editing": self.trials_of("expert", "no-editing")}

    def finalise(self, work: Path, output: Path) -> dict:
        from wayforge.evaluation.traversal_report import render_traversal_report

        records, config = self.gather(work, output), self.config
        scores = {name: summarise(own) for name, own in records.items()}
        facts = {
            "scores": scores,
            "conditions": conditions(config),
            "dataset": self.result_of(Generate),
            "scene_count": len({record["episode"]["scene"] for record in records["expert"]}),
        }
        page = render_traversal_report(facts, records["expert"], config.humanoid, config.evaluate.videos)
        (output / "report.html").write_text(page, "utf-8")
        return {"scores": scores}
