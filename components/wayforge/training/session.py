"""What SFT and GRPO share: trainer arguments, LoRA, progress, and resuming exactly after a kill."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig
from transformers import PreTrainedModel, PrinterCallback, TrainerCallback

from wayforge.training.config import Schedule

_WHOLE = "whole"


@dataclass(frozen=True)
class Session:
    """Where and how a training run executes."""

    work: Path
    seed: int = 0
    device: str = "cpu"
    progress: Callable[[int], None] = lambda steps: None
    """Told the number of steps done, now and then."""

    def arguments(self, name: str, schedule: Schedule) -> dict[str, Any]:
        return {
            "output_dir": str(self.work / name),
            "max_steps": schedule.steps,
            "per_device_train_batch_size": schedule.batch,
            "learning_rate": schedule.learning_rate,
            "lr_scheduler_type": "linear",
            "warmup_steps": schedule.steps // 30,
            "weight_decay": 0.02,
            "adam_beta2": 0.98,
            "seed": self.seed,
            "use_cpu": self.device == "cpu",
            "bf16": has_bf16(self.device),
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

    def train(self, trainer: Any) -> list[dict]:
        """Train from the newest checkpoint that was saved whole, and return the logged curves."""
        saved = sorted(
            Path(trainer.args.output_dir).glob("checkpoint-*"), key=lambda path: int(path.name.split("-")[1])
        )
        whole = [path for path in saved if (path / _WHOLE).exists()]
        for path in set(saved) - set(whole):
            shutil.rmtree(path)
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(_Bookkeeping(self.progress))
        if isinstance(trainer.model, PreTrainedModel):
            # By default weights are saved under the Hub's older names, which a resuming trainer skips in silence.
            trainer.model.save_pretrained = partial(trainer.model.save_pretrained, save_original_format=False)
        finished = whole and whole[-1].name == f"checkpoint-{trainer.args.max_steps}"
        if finished:
            trainer._load_from_checkpoint(str(whole[-1]))
            trainer.state = type(trainer.state).load_from_json(whole[-1] / "trainer_state.json")
        else:
            trainer.train(resume_from_checkpoint=str(whole[-1]) if whole else None)
        # The trainers wrap `forward` on the instance. Accelerate's own unwrapping also strips the class's decorators.
        for module in trainer.model.modules():
            for wrapped in ("forward", "_original_forward", "save_pretrained"):
                vars(module).pop(wrapped, None)
        # Timings would make the same training look different.
        return [{k: v for k, v in row.items() if "time" not in k} for row in trainer.state.log_history if "loss" in row]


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


def lora(rank: int, model: Any, token_ids: list[int]) -> LoraConfig:
    """Adapters on every linear layer, and full training of the rows of the tokens that Wayforge added."""
    tables = {model.get_input_embeddings()}
    if getattr(model, "lm_head", None) is not None and model.lm_head.weight is not model.get_input_embeddings().weight:
        tables.add(model.lm_head)
    rows = {name: token_ids for name, module in model.named_modules() if module in tables}
    return LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", trainable_token_indices=rows)
