"""Trains any module whose `forward` returns its own losses, through transformers' `Trainer`."""

from typing import Any

import torch
from peft import get_peft_model
from torch import nn
from transformers import Trainer, TrainingArguments

from wayforge.training.batches import Collate, ahead, positions
from wayforge.training.config import Schedule
from wayforge.training.session import Session, lora


class _Trainer(Trainer):
    """Logs each part of the loss."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.model_accepts_loss_kwargs, self._parts = False, dict[str, torch.Tensor]()

    def compute_loss(self, model: Any, inputs: dict, *_: Any, **__: Any) -> torch.Tensor:
        if "seed" in inputs:  # a micro-batch draws the same noise on whichever rank it falls
            torch.manual_seed(inputs.pop("seed"))
        outputs = model(**inputs)
        self._parts = {name: value.detach() for name, value in outputs.items() if name.endswith("_loss")}
        return outputs["loss"]

    def log(self, logs: dict[str, float], *args: Any) -> None:
        super().log(logs | {name: value.item() for name, value in self._parts.items()}, *args)

    def _save(self, output_dir: str, state_dict: dict | None = None) -> None:
        weights = self.model.state_dict() if state_dict is None else state_dict
        # Copies, since safetensors takes neither strided nor tied tensors.
        super()._save(
            output_dir, {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in weights.items()}
        )


def fit(
    module: nn.Module, name: str, schedule: Schedule, collate: Collate, session: Session,
    pretrained: tuple[Any, list[int]] | None = None, muon: tuple[type, ...] = (),
) -> list[dict]:  # fmt: skip
    """Returns the curves. `pretrained` is the part that LoRA adapts if the schedule has a rank, and its new tokens."""
    if not schedule.steps:
        return []
    adapted = (
        get_peft_model(pretrained[0], lora(schedule.lora_rank, *pretrained))
        if pretrained and schedule.lora_rank
        else None
    )
    arguments = TrainingArguments(**session.arguments(name, schedule), train_sampling_strategy="sequential")
    optimiser, collate = session.optimiser(module, schedule, muon), ahead(collate, schedule, session.ranks)
    curves = session.train(_Trainer(module, arguments, collate, positions(schedule), optimizers=(optimiser, None)))
    if adapted:
        adapted.merge_and_unload()
    return curves
