"""SFT of either model, then GRPO of the slow system."""

import json
import math
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayforge.contracts.errors import InputError
from wayforge_flows.policies import check_task, checkpoint_folder
from wayforge_flows.stage import Stage, report_progress
from wayforge_flows.stages.generate import SIMULATION, Generate
from wayforge_flows.stages.validate import training_sets

if TYPE_CHECKING:
    from wayforge.training.session import Session


class _Training(Stage):
    """Its output is `policy/` and `curves.json`."""

    threaded = True

    def _session(self, work: Path, before: int, total: int) -> "Session":
        from wayforge.models.checkpoint import resolve_device
        from wayforge.training.session import Session

        return Session(
            work,
            self.config.seed,
            resolve_device(self.config.device),
            lambda done: report_progress(work, (before + done) / total),
        )

    def _keep(self, work: Path, policy: Any, curves: dict[str, list[dict]]) -> None:
        from wayforge.models.checkpoint import save_policy

        shutil.rmtree(work / "trained", ignore_errors=True)
        save_policy(policy, work / "trained/policy")
        (work / "trained/curves.json").write_text(json.dumps(curves))

    def finalise(self, work: Path, output: Path) -> dict:
        shutil.copytree(work / "trained", output, dirs_exist_ok=True)
        return super().finalise(work, output)


def _finite(curve: list[dict]) -> bool:
    return all(math.isfinite(row["loss"]) and math.isfinite(row.get("grad_norm", 0)) for row in curve)


class Train(_Training):
    name, folder = "train", "sft"
    sources = (
        "wayforge.contracts",
        "wayforge.models",
        "wayforge.data",
        "wayforge.render.degradation",
        "wayforge.tasks.instructions",
        *(f"wayforge.training.{module}" for module in ("batches", "fitting", "session", "sft", "whole_body")),
    )

    def settings(self) -> Any:
        return (
            self.config.seed,
            self.config.model if self.config.task == "point" else self.config.whole_body,
            self.config.sft,
        )

    def inputs(self) -> list[Path]:
        config, quiz = self.config, []
        parts = (config.model.slow, config.model.fast) if config.task == "point" else (config.whole_body,)
        backbones = [Path(part.backbone) for part in parts if Path(part.backbone).is_dir()]
        if config.sft.questions:
            from wayforge.data.quiz import read_quiz

            quiz = [file := Path(config.sft.questions), *(frame for entry in read_quiz(file) for frame in entry.frames)]
        return [*training_sets(self), *quiz, *([self._init()] if config.sft.init else backbones)]

    def _init(self) -> Path:
        return check_task(checkpoint_folder(self.config.sft.init or "", self.workspace), self.config.task)

    def run_shard(self, index: int, work: Path) -> None:
        import torch

        from wayforge.data.schema import Description
        from wayforge.models.checkpoint import load_policy

        torch.manual_seed(self.config.seed)
        data, policy = Description.read(self.output_of(Generate)), None
        if self.config.sft.init:
            policy = load_policy(self._init())
            policy.body = data.body
        if policy and policy.rig != data.rig and self.config.sft.new_cameras:
            from wayforge.models.slow_fast.refitting import refitted

            if self.config.task != "point":
                raise InputError("sft.new_cameras is for the point task. Train the whole-body model anew for them.")
            policy = refitted(policy, self._init(), data.rig, data.body)
        policy, curves = (
            self._slow_fast(work, policy, data) if self.config.task == "point" else self._whole_body(work, policy)
        )
        self._refuse_divergence(curves)
        self._keep(work, policy, curves)
        (work / "result.json").write_text(json.dumps({"finite": True}))

    def _slow_fast(self, work: Path, policy: Any, data: Any) -> tuple[Any, dict[str, list[dict]]]:
        from wayforge.models.slow_fast.policy import SlowFastPolicy
        from wayforge.training.sft import share_front_end, train_fast, train_slow

        sft, datasets = self.config.sft, training_sets(self)
        policy, total = (
            policy or SlowFastPolicy(self.config.model, data.rig, data.body),
            sft.fast.steps + sft.slow.steps,
        )
        curves = {"fast": train_fast(policy, datasets, sft, self._session(work, 0, total))}
        self._refuse_divergence(curves)
        if sft.slow.steps and (sft.fast.steps or sft.init):
            share_front_end(policy)
        return policy, curves | {"slow": train_slow(policy, datasets, sft, self._session(work, sft.fast.steps, total))}

    def _whole_body(self, work: Path, policy: Any) -> tuple[Any, dict[str, list[dict]]]:
        from wayforge.training.whole_body import new_policy, train_whole_body

        sft, datasets = self.config.sft, training_sets(self)
        policy = policy or new_policy(self.config.whole_body, datasets, sft)
        return policy, {
            "whole_body": train_whole_body(policy, datasets, sft, self._session(work, 0, sft.whole_body.steps))
        }

    @staticmethod
    def _refuse_divergence(curves: dict[str, list[dict]]) -> None:
        for system, curve in curves.items():
            if not _finite(curve):
                raise InputError(
                    f"the {system} loss is not finite, so nothing was saved. Lower sft.{system}.learning_rate."
                )


class Posttrain(_Training):
    name, folder, tasks = "posttrain", "grpo", ("point",)
    sources = (*SIMULATION, "wayforge.models", "wayforge.data", "wayforge.training")

    def settings(self) -> Any:
        return self.config.seed, self.config.grpo, self.config.sft.noise

    def inputs(self) -> list[Path]:
        return [self.output_of(Generate), self.output_of(Train) / "policy"]

    def run_shard(self, index: int, work: Path) -> None:
        import numpy as np
        import torch

        from wayforge.data.schema import Description
        from wayforge.models.checkpoint import load_policy
        from wayforge.training.grpo import train_grpo
        from wayforge.training.prompts import PromptPool

        (dataset, checkpoint), grpo, noise = self.inputs(), self.config.grpo, self.config.sft.noise
        torch.manual_seed(self.config.seed)
        policy, data = load_policy(checkpoint, self.config.device), Description.read(dataset)
        held_out = PromptPool(dataset, data.files_of("test"), policy, noise)
        safety = {"sft": held_out.safety(grpo.held_out_prompts)}
        files = np.random.default_rng(self.config.seed).permutation(data.files_of("train"))[: grpo.files].tolist()
        curve = train_grpo(PromptPool(dataset, files, policy, noise), grpo, self._session(work, 0, grpo.steps))
        self._keep(work, policy, {"grpo": curve})
        held_out.policy = load_policy(work / "trained/policy", self.config.device)
        safety["grpo"] = held_out.safety(grpo.held_out_prompts)
        (work / "result.json").write_text(json.dumps({"safety": safety, "finite": _finite(curve)}))
