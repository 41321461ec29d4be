"""Records the run in MLflow, registers its checkpoints, and moves `champion` if the gate allows."""

import json
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.evaluation.metrics import MEANS, RATES, summarise
from wayforge.models.manifest import MANIFEST, digest, read_manifest
from wayforge_flows.policies import task_learned
from wayforge_flows.stage import Stage, content, fingerprint
from wayforge_flows.stages.generate import Generate, imported_files
from wayforge_flows.stages.reports import report_of
from wayforge_flows.stages.score import Gate, curves, trainers
from wayforge_flows.stages.train import Posttrain, Train
from wayforge_flows.stages.validate import Validate
from wayforge_serving.wire import RELEASE_LENGTH

if TYPE_CHECKING:
    from wayforge_flows.registry import Registry

_LEEWAY = 1.05  # times the champion's waypoint error


def objection(sr: float, finite: bool, min_sr: float, champion_sr: float | None) -> str | None:
    """Why a checkpoint with validation success rate `sr` may not become champion."""
    if not finite:
        return "its training loss was not finite"
    if sr < min_sr:
        return f"its validation SR of {sr:.1%} is under registry.min_sr ({min_sr:.1%})"
    if champion_sr is not None and sr < champion_sr:
        return f"its validation SR of {sr:.1%} is under the champion's {champion_sr:.1%}"
    return None


def objection_from_logs(error: float, most: float | None, champion_error: float | None) -> str | None:
    """The same for its waypoint error on the validation recordings."""
    said = f"its waypoint error of {error:.3f} m on the recordings is over"
    if not error <= (most or math.inf):
        return f"{said} registry.max_waypoint_error ({most} m)"
    if champion_error is not None and error > _LEEWAY * champion_error:
        return f"{said} the champion's {champion_error:.3f} m"
    return None


class Register(Stage):
    name, folder, needs = "register", "registration", "scoring"
    sources = ("wayforge_flows.registry", "wayforge_flows.records", "wayforge_flows.pyfunc_model")

    def settings(self) -> Any:
        return self.config.registry, os.environ.get("MLFLOW_TRACKING_URI")

    def inputs(self) -> list[Path]:
        return [
            *map(self.output_of, trainers(self.config).values()),
            self.output_of(Gate),
            self.output_of(report_of(self.config)),
        ]

    def still_holds(self, result: dict) -> bool:
        from wayforge_flows.registry import Registry, explained

        try:
            with explained():
                present = {int(own.version) for own in Registry(self.workspace).versions(self.config.registry.name)}
        except InputError:
            return False
        return present >= set(result["versions"].values())

    def run_shard(self, index: int, work: Path) -> None:
        from wayforge_flows.registry import Registry, explained

        with explained():
            (work / "result.json").write_text(json.dumps(self._register(Registry(self.workspace, create=True), work)))

    def _register(self, registry: "Registry", work: Path) -> dict:
        from wayforge_flows.records import provenance, recorded_run

        name, gate = self.config.registry.name, Gate(self.config, self.workspace)
        verdict, lineage = self.result_of(Gate), provenance() | {"dataset": content(self.output_of(Generate))}
        protocol = fingerprint(
            [gate.settings(), [content(folder) for folder in imported_files(gate.scenes)], gate.code()]
        )
        config = self.config.model_dump(mode="json", exclude={"workers", "tracker", "robot"})
        others = {
            str(folder): content(folder)
            for folder in Train(self.config, self.workspace).inputs()
            if folder != self.output_of(Generate)
        }
        with recorded_run(registry, name, work, lineage, config, self._metrics()) as run:
            registry.client.log_artifact(run, str(self.output_of(report_of(self.config)) / "report.html"))
            registry.client.log_artifacts(run, str(self.output_of(Validate) / "docs"), "data_docs")
            registry.client.log_dict(run, others, "inputs.json")
            versions = {}
            for label in trainers(self.config):
                tags = {
                    "trained_by": label,
                    "checkpoint": content(gate.checkpoint(label)),
                    "release": digest(gate.checkpoint(label) / MANIFEST)[:RELEASE_LENGTH],
                    "validation_protocol": protocol,
                }
                tags["validation_sr"] = str(verdict["scores"][label]["sr"])
                versions[label] = int(registry.add_version(name, gate.checkpoint(label), label, lineage | tags).version)
        chosen = verdict["chosen"]
        finite = self.result_of(trainers(self.config)[chosen])["finite"]
        rules, sr, logs = self.config.registry, verdict["scores"][chosen]["sr"], verdict["logs"]

        def against(champion: Any) -> str | None:
            theirs = champion and task_learned(registry.checkpoint(f"models:/{name}/{champion.version}"))
            if theirs and theirs != task_learned(gate.checkpoint(chosen)):
                return f"the champion is a model of the {theirs} task. Give this one a registry.name of its own"
            refusal = objection(sr, finite, rules.min_sr, champion and self._sr_of(champion, registry, protocol))
            if refusal or not logs:
                return refusal
            return objection_from_logs(
                logs["waypoint_error"], rules.max_waypoint_error, champion and self._error_of(champion, registry)
            )

        refusal = registry.promote(name, versions[chosen], against)
        return {"run_id": run, "versions": versions, "chosen": chosen, "promoted": not refusal, "refusal": refusal}

    def _metrics(self) -> list[tuple[str, float, int]]:
        metrics = [
            (f"{system}/{key}", value, row["step"])
            for system, rows in curves(self).items()
            for row in rows
            for key, value in row.items()
            if value is not None and ("loss" in key or key in ("reward", "kl", "entropy", "grad_norm", "learning_rate"))
        ]
        for split, stage in (("validation", Gate), ("test", report_of(self.config))):
            for subject, score in self.result_of(stage)["scores"].items():
                metrics += [(f"{split}/{subject}/{key}", score[key], 0) for key in RATES + MEANS]
            if logs := self.result_of(stage).get("logs"):
                metrics += [(f"{split}/logs/{key}", logs[key], 0) for key in logs["intervals"]]
        safety = self.result_of(Posttrain)["safety"] if "grpo" in trainers(self.config) else {}
        return metrics + [(f"test/{name}/unsafe_pixels", own["unsafe"], 0) for name, own in safety.items()]

    def _error_of(self, champion: Any, registry: "Registry") -> float | None:
        """None if it has other cameras."""
        checkpoint = registry.checkpoint(f"models:/{champion.name}/{champion.version}")
        if Rig.from_dict(read_manifest(checkpoint)["rig"]) != self.config.rig:
            return None
        return (Gate(self.config, self.workspace).on_logs(checkpoint) or {})["waypoint_error"]

    def _sr_of(self, champion: Any, registry: "Registry", protocol: str) -> float:
        """The champion's success rate on this run's validation episodes, driven now unless it is on record."""
        if champion.tags.get("validation_protocol") == protocol:
            return float(champion.tags["validation_sr"])
        batches = Gate(self.config, self.workspace).trials_of(
            registry.checkpoint(f"models:/{champion.name}/{champion.version}")
        )
        return summarise([record for trial in batches for record in trial()])["sr"]
