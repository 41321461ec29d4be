"""SFT of either model, then GRPO of the slow system."""

import json
import math
import shutil
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayforge.contracts.errors import InputError
from wayforge.training.config import Schedule, SftConfig
from wayforge_flows.policies import check_task, checkpoint_folder
from wayforge_flows.ranks import is_rank
from wayforge_flows.stage import Stage, report_progress
from wayforge_flows.stages.generate import SIMULATION, Generate
from wayforge_flows.stages.validate import training_sets

if TYPE_CHECKING:
    from wayforge.training.session import Session

_TRAINERS = "batches", "drills", "fitting", "guidance", "muon", "session", "sft", "whole_body"


class _Training(Stage):
    """Its output is `policy/` and `curves.json`."""

    threaded, needs = True, "training"

    @abstractmethod
    def schedules(self) -> list[Schedule]:
        """One for each shard."""

    def plan(self) -> int:
        return len(self.schedules())

    def has_ranks(self, index: int) -> bool:
        return self.config.ranks > 1 and self.schedules()[index].steps > 0

    def _session(self, work: Path, index: int) -> "Session":
        from wayforge.models.checkpoint import resolve_device
        from wayforge.training.session import Session

        config, steps = self.config, [schedule.steps for schedule in self.schedules()]
        return Session(
            work / (f"zero{config.zero}-of-{config.ranks}" if config.ranks > 1 else ""),  # shards fit one layout
            config.seed,
            resolve_device(config.device),
            lambda done: report_progress(work, (sum(steps[:index]) + done) / sum(steps)),
            config.zero if is_rank() else 0,
            config.bfloat16,
        )

    def _keep(self, work: Path, policy: Any, curves: dict[str, list[dict]], name: str = "trained") -> None:
        from wayforge.models.checkpoint import save_policy

        shutil.rmtree(work / name, ignore_errors=True)
        save_policy(policy, work / name / "policy")
        (work / name / "curves.json").write_text(json.dumps(curves))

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
        *(f"wayforge.tasks.{module}" for module in ("naming", "objects", "traverse_words")),
        "wayforge.rollout.labels",
        *(f"wayforge.training.{module}" for module in _TRAINERS),
    )

    def settings(self) -> Any:
        return (
            self.config.seed,
            self.config.model if self.config.planar else self.config.whole_body,
            self._sft,
            self.config.bfloat16,
        )

    @property
    def _systems(self) -> tuple[str, ...]:
        return ("fast", "slow") if self.config.planar else ("whole_body",)

    @property
    def _sft(self) -> SftConfig:
        return self.config.sft.model_copy(update=dict(zip(self._systems, self.schedules(), strict=True)))

    def schedules(self) -> list[Schedule]:
        return [self.config.shared(f"sft.{system}") for system in self._systems]

    def inputs(self) -> list[Path]:
        config, quiz = self.config, []
        parts = (config.model.slow, config.model.fast) if config.planar else (config.whole_body,)
        backbones = [Path(part.backbone) for part in parts if Path(part.backbone).is_dir()]
        if config.sft.questions:
            from wayforge.data.quiz import read_quiz

            quiz = [file := Path(config.sft.questions), *(frame for entry in read_quiz(file) for frame in entry.frames)]
        return [*self._datasets(), *quiz, *([self._init()] if config.sft.init else backbones)]

    def _datasets(self) -> dict[Path, float]:
        return training_sets(self)

    def _init(self) -> Path:
        return check_task(checkpoint_folder(self.config.sft.init or "", self.workspace), self.config.task)

    def run_shard(self, index: int, work: Path) -> None:
        from wayforge.models.checkpoint import load_policy
        from wayforge.training.sft import share_front_end, train_fast, train_slow
        from wayforge.training.whole_body import train_whole_body

        system, sft = self._systems[index], self._sft
        if system == "slow":
            policy, curves = load_policy(work / "half/policy"), json.loads((work / "half/curves.json").read_bytes())
            if sft.slow.steps and (sft.fast.steps or sft.init):
                share_front_end(policy)
        else:
            policy, curves = self._start(), {}
        train: Any = {"fast": train_fast, "slow": train_slow, "whole_body": train_whole_body}[system]
        curves[system] = train(policy, self._datasets(), sft, self._session(work, index))
        self._refuse_divergence(curves)
        self._keep(work, policy, curves, "half" if system == "fast" else "trained")
        (work / "result.json").write_text(json.dumps({"finite": True}))

    def _start(self) -> Any:
        import torch

        from wayforge.data.schema import Description
        from wayforge.models.checkpoint import load_policy
        from wayforge.models.slow_fast.refitting import refitted
        from wayforge.training.sft import new_slow_fast
        from wayforge.training.whole_body import new_policy

        config, data = self.config, Description.read(self.output_of(Generate))
        torch.manual_seed(config.seed)
        if not config.sft.init:
            if config.planar:
                return new_slow_fast(config.model, data, self._datasets())
            return new_policy(config.whole_body, training_sets(self), config.sft)
        policy = load_policy(checkpoint := self._init())
        policy.body = data.body
        if policy.rig == data.rig or not config.sft.new_cameras:
            return policy
        if not config.planar:
            raise InputError("sft.new_cameras is for the point task. Train the whole-body model anew for them.")
        return refitted(policy, checkpoint, data.rig, data.body, config.model.fast.memory)

    @staticmethod
    def _refuse_divergence(curves: dict[str, list[dict]]) -> None:
        for system, curve in curves.items():
            if not _finite(curve):
                raise InputError(
                    f"the {system} loss is not finite, so nothing was saved. Lower sft.{system}.learning_rate."
                )


class Posttrain(_Training):
    name, folder, tasks = "posttrain", "grpo", ("point", "multitask")
    sources = (*SIMULATION, "wayforge.models", "wayforge.data", "wayforge.training")

    def settings(self) -> Any:
        return self.config.seed, self.schedules(), self.config.sft.noise, self.config.bfloat16

    def schedules(self) -> list[Any]:
        return [self.config.shared("grpo")]

    def inputs(self) -> list[Path]:
        from wayforge_flows.stages.dagger import imitator

        return [self.output_of(Generate), self.output_of(imitator(self.config.dagger.rounds)) / "policy"]

    def run_shard(self, index: int, work: Path) -> None:
        import numpy as np
        import torch

        from wayforge.data.schema import Description
        from wayforge.models.checkpoint import load_policy
        from wayforge.training.grpo import train_grpo
        from wayforge.training.prompts import PromptPool

        (dataset, checkpoint), (grpo,), noise = self.inputs(), self.schedules(), self.config.sft.noise
        torch.manual_seed(self.config.seed)
        policy, data = load_policy(checkpoint, self.config.device), Description.read(dataset)
        files = np.random.default_rng(self.config.seed).permutation(data.files_of("train"))[: grpo.files].tolist()
        curve = train_grpo(PromptPool(dataset, files, policy, noise), grpo, self._session(work, index))
        self._keep(work, policy, {"grpo": curve})
        held_out, safety = PromptPool(dataset, data.files_of("test"), policy, noise), {}
        for name, folder in (("sft", checkpoint), ("grpo", work / "trained/policy")):
            held_out.policy = load_policy(folder, self.config.device)
            safety[name] = held_out.safety(grpo.held_out_prompts)
        (work / "result.json").write_text(json.dumps({"safety": safety, "finite": _finite(curve)}))
