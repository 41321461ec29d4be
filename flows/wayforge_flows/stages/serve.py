"""The champion as a Triton repository or a Jetson bundle, and proof that Triton drives as the checkpoint does."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from wayforge.evaluation.metrics import summarise
from wayforge.robots.g1.config import BUNDLED
from wayforge_flows.policies import checkpoint_folder, open_policy
from wayforge_flows.stage import MANIFEST, Stage, content
from wayforge_flows.stages.generate import SIMULATION, imported_files
from wayforge_flows.stages.reports import report_of


class Export(Stage):
    name, folder = "export", "triton"
    sources: ClassVar[tuple[str, ...]] = ("wayforge.models", "wayforge_serving")

    def settings(self) -> Any:
        return None

    def inputs(self) -> list[Path]:
        return [checkpoint_folder(self.config.released, self.workspace)]

    def run_shard(self, index: int, work: Path) -> None:
        (work / "source").write_text(str(self.inputs()[0]))

    def finalise(self, work: Path, output: Path) -> dict:
        from wayforge_serving.repository import write_repository

        write_repository(Path((work / "source").read_text()), output / "models")
        return {}


class ExportJetson(Export):
    name, folder = "bundle", "jetson"

    def inputs(self) -> list[Path]:
        return [*super().inputs(), Path(self.config.humanoid.tracker or BUNDLED)]

    def finalise(self, work: Path, output: Path) -> dict:
        from wayforge_flows.records import provenance
        from wayforge_flows.registry import Registry
        from wayforge_serving.jetson import write_bundle

        checkpoint, tracker = self.inputs()
        lineage = {"checkpoint": content(checkpoint), "exported_by": provenance()}
        if self.config.released.startswith("models:/"):
            version = Registry(self.workspace).version(self.config.released)
            lineage |= version.tags | {"model": f"models:/{version.name}/{version.version}", "run": version.run_id}
        write_bundle(checkpoint, tracker, lineage, output)
        return {}


class BuildEngines(Stage):
    name, folder, needs = "engines", "jetson-built", "jetson"
    sources = ("wayforge.models", "wayforge_serving.jetson")

    def settings(self) -> Any:
        return "cpu" if self.config.device == "cpu" else "tensorrt", self.config.kubernetes.jetson

    def inputs(self) -> list[Path]:
        return [self.output_of(ExportJetson)]

    def run_shard(self, index: int, work: Path) -> None:
        from wayforge_serving.jetson import Bundle

        shutil.copytree(self.inputs()[0], work / "bundle", ignore=shutil.ignore_patterns(MANIFEST), dirs_exist_ok=True)
        bundle = Bundle(work / "bundle", provider := self.settings()[0])
        timings = {name: {"seconds": seconds, "allowed": most} for name, (seconds, most) in bundle.timings().items()}
        (work / "result.json").write_text(
            json.dumps({"provider": provider, "errors": bundle.errors, "timings": timings})
        )

    def finalise(self, work: Path, output: Path) -> dict:
        shutil.copytree(work / "bundle", output, dirs_exist_ok=True)
        return super().finalise(work, output)


class Drive(Stage):
    name, folder, needs = "drive", "served", "scoring"
    sources = (*SIMULATION, "wayforge.models", "wayforge.evaluation.comparison", "wayforge_serving")

    def settings(self) -> Any:
        return report_of(self.config)(self.config, self.workspace).settings(), self.config.evaluate.served_episodes

    def inputs(self) -> list[Path]:
        return [self.output_of(Export), *imported_files(self.config.scenes.test), *self.config.humanoid.files]

    def still_holds(self, result: dict) -> bool:
        return "unavailable" not in result

    def run_shard(self, index: int, work: Path) -> None:
        from wayforge.evaluation.comparison import Compared
        from wayforge_serving.repository import current_release
        from wayforge_serving.server import TritonUnavailableError, triton
        from wayforge_serving.tether import ServerError, free_ports

        repository, ports, evaluate = self.output_of(Export) / "models", free_ports(3), self.config.evaluate
        checkpoint = current_release(repository) / "checkpoint"
        firsts = [
            own
            for own in report_of(self.config)(self.config, self.workspace).trials_of(checkpoint)
            if not own.part.start
        ]
        part, served, same = range(min(-(-evaluate.served_episodes // len(firsts)), evaluate.episodes)), list[dict](), 0
        result: dict
        try:
            with triton(repository, ports, self.workspace / ".work/triton.log", self.config.device):
                for trial in firsts:
                    names = f"grpc://127.0.0.1:{ports[1]}", trial.policy
                    both = Compared(*(open_policy(name, self.config.device, self.config.task) for name in names))
                    served += (records := replace(trial, part=part)(both))
                    same += sum(both.agreed.get(own["episode"]["seed"], False) and not own["error"] for own in records)
        except (TritonUnavailableError, ServerError) as error:
            result = {"unavailable": str(error)}
        else:
            result = summarise(served) | {"same_as_in_process": same}
        (work / "result.json").write_text(json.dumps(result))
