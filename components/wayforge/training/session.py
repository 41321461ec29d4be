"""What SFT and GRPO share: trainer arguments, LoRA, progress, and resuming exactly after a kill."""

import contextlib
import io
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig
from transformers import PreTrainedModel, PrinterCallback, TrainerCallback

from wayforge.models.columns import ColumnConfig
from wayforge.training.config import Schedule
from wayforge.training.muon import MuonAndAdam

_WHOLE, _DECAY = "whole", 0.02
_BUCKET = 2**25  # numbers that ranks exchange at once


class RanksFinished(Exception):
    """The last checkpoint is written, in shards."""


@dataclass(frozen=True)
class Session:
    """Where and how a training run executes."""

    work: Path
    seed: int = 0
    device: str = "cpu"
    progress: Callable[[int], None] = lambda steps: None
    """Told the number of steps done, now and then."""
    zero: int = 0
    """DeepSpeed's stage, in a process that is one of several ranks."""
    halved: bool = True
    """Products are in bfloat16, where the hardware has it."""

    def __post_init__(self) -> None:
        os.environ["DS_ACCELERATOR"] = self.device  # accelerate loads DeepSpeed wherever it is installed

    @property
    def ranks(self) -> int:
        return int(os.environ["WORLD_SIZE"]) if self.zero else 1

    def arguments(self, name: str, schedule: Schedule, copies: int = 1) -> dict[str, Any]:
        """`copies` rows make one of the schedule's samples."""
        halved = self.halved and has_bf16(self.device)
        return {
            "output_dir": str(self.work / name),
            "max_steps": schedule.steps,
            "per_device_train_batch_size": schedule.batch // schedule.lanes * copies,
            "gradient_accumulation_steps": schedule.lanes // self.ranks,
            "deepspeed": _deepspeed(self.zero, halved) if self.zero else None,
            "learning_rate": schedule.learning_rate,
            "lr_scheduler_type": "linear",
            "warmup_steps": schedule.steps // 30,
            "weight_decay": _DECAY,
            "adam_beta2": 0.98,
            "seed": self.seed,
            "use_cpu": self.device == "cpu",
            "bf16": halved and not self.zero,
            "activation_checkpointing": False,
            "save_steps": schedule.save_every,
            "save_total_limit": 2,
            "logging_steps": max(schedule.steps // 100, 1),
            "logging_nan_inf_filter": False,
            "remove_unused_columns": False,
            "dataloader_pin_memory": self.device != "cpu",
            "disable_tqdm": True,
            "report_to": "none",
        }

    def optimiser(self, module: Any, schedule: Schedule, kinds: tuple[type, ...]) -> MuonAndAdam | None:
        """Muon for those kinds of layer, or None for AdamW. It needs whole matrices, which ZeRO cuts up."""
        whole = kinds and schedule.lanes == 1
        return MuonAndAdam(module.to(self.device), schedule.learning_rate, _DECAY, kinds) if whole else None

    def train(self, trainer: Any) -> list[dict]:
        """Train from the newest checkpoint that was saved whole, and return the logged curves.

        Ranks leave by `RanksFinished`. One plain process then makes the same call, and gets the gathered weights.
        """
        saved = sorted(
            Path(trainer.args.output_dir).glob("checkpoint-*"), key=lambda path: int(path.name.split("-")[1])
        )
        whole = [path for path in saved if (path / _WHOLE).exists()]
        with trainer.accelerator.main_process_first():
            for path in set(saved) - set(whole):
                shutil.rmtree(path, ignore_errors=True)
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(_Bookkeeping(self.progress))
        if isinstance(trainer.model, PreTrainedModel):
            # By default weights are saved under the Hub's older names, which a resuming trainer skips in silence.
            trainer.model.save_pretrained = partial(trainer.model.save_pretrained, save_original_format=False)
        finished = whole and whole[-1].name == f"checkpoint-{trainer.args.max_steps}"
        if not finished:
            trainer.train(resume_from_checkpoint=str(whole[-1]) if whole else None)
        if self.zero:
            raise RanksFinished
        if finished:
            _load(trainer, whole[-1])
        # The trainers wrap `forward` on the instance. Accelerate's own unwrapping also strips the class's decorators.
        for module in trainer.model.modules():
            for wrapped in ("forward", "_original_forward", "save_pretrained"):
                vars(module).pop(wrapped, None)
        # Timings would make the same training look different.
        return [{k: v for k, v in row.items() if "time" not in k} for row in trainer.state.log_history if "loss" in row]


def _load(trainer: Any, checkpoint: Path) -> None:
    trainer.state = type(trainer.state).load_from_json(checkpoint / "trainer_state.json")
    if not (checkpoint / "latest").exists():
        return trainer._load_from_checkpoint(str(checkpoint))
    from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        gathered = get_fp32_state_dict_from_zero_checkpoint(str(checkpoint), exclude_frozen_parameters=True)
    absent = set(trainer.model.load_state_dict(gathered, strict=False).missing_keys)
    if lost := [name for name, own in trainer.model.named_parameters() if own.requires_grad and name in absent]:
        raise RuntimeError(f"the ranks' checkpoint {checkpoint} lacks {lost[0]}")


def _deepspeed(stage: int, halved: bool) -> dict:
    """Weights and buffers stay in float32 under autocast, as they do in one process."""
    automatic = "train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps", "gradient_clipping"
    return dict.fromkeys(automatic, "auto") | {
        "zero_optimization": {"stage": stage, "reduce_bucket_size": _BUCKET, "allgather_bucket_size": _BUCKET},
        "torch_autocast": {"enabled": halved, "dtype": "bfloat16", "lower_precision_safe_modules": []},
    }


class _Bookkeeping(TrainerCallback):
    def __init__(self, progress: Callable[[int], None]) -> None:
        self.progress = progress

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.progress(state.global_step)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if torch.distributed.is_initialized():
            torch.distributed.barrier()
        Path(args.output_dir, f"checkpoint-{state.global_step}", _WHOLE).touch()


def has_bf16(device: str) -> bool:
    """Emulated bfloat16 is slower than float32, so it is used only where the hardware has it."""
    return (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if device == "cuda"
        else torch.cpu._is_avx512_bf16_supported()
    )


def settled(model: Any) -> Any:
    """With a frozen front end marked as such. ZeRO would otherwise decay it, though it gets no gradient."""
    if isinstance(vision := getattr(model.config, "vision_config", None), ColumnConfig) and vision.frozen:
        model.model.vision_tower.requires_grad_(False)
    return model


def lora(rank: int, model: Any, token_ids: list[int]) -> LoraConfig:
    """Adapters on every linear layer, and full training of the rows of the tokens that Wayforge added."""
    tables = {model.get_input_embeddings()}
    if getattr(model, "lm_head", None) is not None and model.lm_head.weight is not model.get_input_embeddings().weight:
        tables.add(model.lm_head)
    rows = {name: token_ids for name, module in model.named_modules() if module in tables}
    return LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", trainable_token_indices=rows)
