"""The champion as a Triton model repository, and proof that the real server drives as the checkpoint does."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from wayforge.evaluation.metrics import summarise
from wayforge_flows.policies import checkpoint_folder
from wayforge_flows.stage import Stage
from wayforge_flows.stages.generate import SIMULATION, imported_files
from wayforge_flows.stages.traverse import report_of


class Export(Stage):
    name, folder = "export", "triton"
    sources = ("wayforge_serving.repository",)

    def settings(self) -> Any:
        return None

    def inputs(self) -> list[Path]:
        return [checkpoint_folder(f"models:/{self.config.registry.name}@champion", self.workspace)]

    def run_shard(self, index: int, work: Path) -> None:
        (work / "source").write_text(str(self.inputs()[0]))

    def finalise(self, work: Path, output: Path) -> dict:
        from wayforge_serving.repository import write_repository

        write_repository(Path((work / "source").read_text()), output / "models")
        return {}


class Drive(Stage):
    name, folder = "drive", "served"
    sources = (*SIMULATION, "wayforge.models", "wayforge_serving")

    def settings(self) -> Any:
        return report_of(self.config)(self.config, self.workspace).settings(), self.config.evaluate.served_episodes

    def inputs(self) -> list[Path]:
        return [self.output_of(Export), *imported_files(self.config.scenes.test), *self.config.humanoid.files]

    def still_holds(self, result: dict) -> bool:
        return "unavailable" not in result

    def run_shard(self, index: int, work: Path) -> None:
        from wayforge_serving.repository import checkpoint_in
        from wayforge_serving.server import TritonUnavailableError, triton
        from wayforge_serving.tether import ServerError, free_ports

        repository, ports, evaluate = self.output_of(Export) / "models", free_ports(3), self.config.evaluate
        local = report_of(self.config)(self.config, self.workspace).trials_of(checkpoint_in(repository))[0]
        local = replace(local, part=range(min(evaluate.served_episodes, evaluate.episodes)))
        result: dict
        try:
            with triton(repository, ports, self.workspace / ".work/triton.log", self.config.device):
                served = replace(local, policy=f"grpc://127.0.0.1:{ports[1]}")()
        except (TritonUnavailableError, ServerError) as error:
            result = {"unavailable": str(error)}
        else:
            same = sum(
                ours["path"] == theirs["path"] and ours["outcome"] == theirs["outcome"]
                for ours, theirs in zip(local(), served, strict=True)
            )
            result = summarise(served) | {"same_as_in_process": same}
        (work / "result.json").write_text(json.dumps(result))
