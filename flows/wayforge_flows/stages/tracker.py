"""The stages of `wayforge tracker`: motions, imitation, PPO, scores, and the record in MLflow."""

import json
import os
import shutil
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayforge.contracts.errors import InputError
from wayforge.models.manifest import digest
from wayforge_flows.stage import Stage, content, report_progress
from wayforge_flows.stages.generate import imported_files

if TYPE_CHECKING:
    from wayforge.training.tracker.motions import Library

FILE = "tracker.onnx"
_TRAINING = "wayforge.training.tracker"


def _g1(*modules: str) -> tuple[str, ...]:
    return tuple(f"wayforge.robots.g1.{module}" for module in modules)


class Motions(Stage):
    name, folder, needs_a_model = "motions", "motions", False
    sources = (
        *(f"wayforge.{layer}" for layer in ("world", "planning", "tasks")),
        *_g1("gait", "footholds", "crouch", "guidance", "ik", "editing", "model"),
        f"{_TRAINING}.motions",
    )

    def _scenes(self) -> list[str]:
        train = self.config.scenes.train.model_copy(update={"generated": self.config.tracker.scenes})
        return train.sources("train", self.config.seed)

    def settings(self) -> Any:
        robot = self.config.humanoid
        return self.config.seed, self._scenes(), self.config.tracker.drills, robot.gait, robot.editing

    def inputs(self) -> list[Path]:
        mjcf = self.config.humanoid.mjcf
        return imported_files(self.config.scenes.train) + ([Path(mjcf)] if mjcf else [])

    def plan(self) -> int:
        return len(self._scenes())

    def run_shard(self, index: int, work: Path) -> None:
        import numpy as np

        from wayforge.training.tracker.motions import practise, save_motions

        config = self.config
        rng = np.random.default_rng(config.seed).spawn(index + 1)[-1]  # no drill that is scored has such a seed
        save_motions(
            practise(self._scenes()[index], config.tracker.drills, config.humanoid, rng), work / f"{index}.npz"
        )

    def finalise(self, work: Path, output: Path) -> dict:
        for index in range(self.plan()):
            shutil.copy(work / f"{index}.npz", output / f"{index:05}.npz")
        return {"scenes": self.plan()}


class _Learning(Stage):
    """Its output is one file of weights, and its result holds its curve."""

    needs_a_model, threaded = False, True
    sources = (_TRAINING, *_g1("features", "kinematics", "model", "noise"))
    weights: str

    def library(self) -> "Library":
        from wayforge.training.tracker.motions import Library

        return Library(sorted(self.output_of(Motions).glob("*.npz")), self.config.humanoid.mjcf)

    def finalise(self, work: Path, output: Path) -> dict:
        shutil.copy(work / self.weights, output)
        return super().finalise(work, output)


class Imitate(_Learning):
    name, folder, weights = "imitate", "imitation", "actor.safetensors"

    def settings(self) -> Any:
        used = {"imitation_steps", "robots", "widths", "hardships"}
        return self.config.seed, self.config.tracker.model_dump(include=used)

    def inputs(self) -> list[Path]:
        init = self.config.tracker.init
        return [self.output_of(Motions), *self.config.humanoid.files, *([Path(init)] if init else [])]

    def run_shard(self, index: int, work: Path) -> None:
        from wayforge.training.tracker.recipe import learn_from_teacher

        config, progress = self.config, partial(report_progress, work)
        curve = learn_from_teacher(
            self.library(), config.humanoid, config.tracker, config.seed, work / self.weights, progress
        )
        (work / "result.json").write_text(json.dumps({"curve": curve}))


class Reinforce(_Learning):
    name, folder, weights = "reinforce", "ppo", FILE

    def settings(self) -> Any:
        return self.config.seed, self.config.tracker.model_dump(exclude={"runs"})

    def inputs(self) -> list[Path]:
        return [self.output_of(Motions), self.output_of(Imitate)]

    def run_shard(self, index: int, work: Path) -> None:
        from wayforge.training.tracker.recipe import export_tracker, learn_from_reward

        config, start, progress = self.config, self.output_of(Imitate) / Imitate.weights, partial(report_progress, work)
        actor, curve = learn_from_reward(
            self.library(), config.tracker, config.seed, start, work / "learner.pt", progress
        )
        export_tracker(actor, work / FILE)
        (work / "result.json").write_text(json.dumps({"curve": curve}))


class Drill(Stage):
    """The new tracker beside `humanoid.tracker`, on validation drills."""

    name, folder, needs_a_model = "drill", "drills", False
    sources = ("wayforge.robots", "wayforge.tasks", "wayforge.evaluation.tracking")

    def settings(self) -> Any:
        return self.config.seed, self.config.humanoid, self.config.tracker.runs

    def inputs(self) -> list[Path]:
        return [self.output_of(Reinforce) / FILE, *self.config.humanoid.files]

    def _jobs(self) -> list:
        from wayforge.evaluation.tracking import drill_jobs

        config, trackers = self.config, [str(self.output_of(Reinforce) / FILE), self.config.humanoid.tracker]
        return drill_jobs(trackers, config.humanoid, config.tracker.runs, "validation", config.seed)

    def plan(self) -> int:
        return len(self._jobs())

    def run_shard(self, index: int, work: Path) -> None:
        (work / f"{index}.json").write_text(json.dumps(self._jobs()[index]()))

    def finalise(self, work: Path, output: Path) -> dict:
        from wayforge.evaluation.tracking import summarise_drills

        records = [row for index in range(self.plan()) for row in json.loads((work / f"{index}.json").read_bytes())]
        (output / "runs.json").write_text(json.dumps(records))
        return {"trained": summarise_drills(records, 0), "teacher": summarise_drills(records, 1)}


class RecordTracker(Stage):
    name, folder, needs_a_model = "record", "tracker-record", False
    sources = ("wayforge_flows.records",)

    def settings(self) -> Any:
        return os.environ.get("MLFLOW_TRACKING_URI")

    def inputs(self) -> list[Path]:
        return [self.output_of(Reinforce), self.output_of(Drill)]

    def still_holds(self, result: dict) -> bool:
        from wayforge_flows.registry import Registry

        try:
            return any(version.run_id == result["run_id"] for version in Registry(self.workspace).versions("tracker"))
        except InputError:
            return False

    def run_shard(self, index: int, work: Path) -> None:
        from wayforge_flows.records import flatten, provenance, recorded_run
        from wayforge_flows.registry import Registry

        registry, file = Registry(self.workspace, create=True), self.output_of(Reinforce) / FILE
        metrics = [
            (f"{stage.name}/{key}", value, row["step"])
            for stage in (Imitate, Reinforce)
            for row in self.result_of(stage)["curve"]
            for key, value in row.items()
            if key != "step"
        ]
        metrics += [
            (key, value, 0) for key, value in flatten(self.result_of(Drill), "validation/") if value is not None
        ]
        config = self.config.model_dump(mode="json", include={"seed", "humanoid", "tracker"})
        tags = provenance() | {"motions": content(self.output_of(Motions)), "sha256": digest(file)}
        tags["teacher"] = self.config.humanoid.tracker_name if self.result_of(Imitate)["curve"] else "none"
        tags |= {"init": digest(Path(init))} if (init := self.config.tracker.init) else {}
        with recorded_run(registry, "tracker", work, tags, config, metrics) as run:
            version = registry.add_file("tracker", file, run, tags)
        (work / "result.json").write_text(json.dumps({"run_id": version.run_id, "version": int(version.version)}))
