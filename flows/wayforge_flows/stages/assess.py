"""Any registered version or checkpoint, scored on the test scenes."""

from pathlib import Path
from typing import Any

from wayforge.evaluation.metrics import summarise
from wayforge_flows.policies import check_task, checkpoint_folder
from wayforge_flows.stages.generate import imported_files
from wayforge_flows.stages.score import Scoring
from wayforge_flows.trial import Trial, conditions


class Assess(Scoring):
    name, folder, split, needs_a_model = "assess", "assessment", "test", False

    def _subject(self) -> Path:
        return check_task(checkpoint_folder(self.config.released, self.workspace), self.config.task)

    def inputs(self) -> list[Path]:
        robot = self.config.humanoid.files if self.config.task == "traverse" else []
        return [self._subject(), *imported_files(self.scenes), *robot, *map(Path, self.config.evaluate.logs)]

    def subjects(self) -> dict[str, list[Trial]]:
        return {"episodes": self.trials_of(self.config.released)}

    def finalise(self, work: Path, output: Path) -> dict[str, Any]:
        score = summarise(self.gather(work, output)["episodes"])
        return score | conditions(self.config) | {"logs": self.on_logs(self._subject())}
