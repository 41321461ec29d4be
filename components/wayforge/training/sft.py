"""Supervised training (ABot-N1 4.2.1). The two systems learn apart: fast by regression, slow by cross-entropy."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from peft import get_peft_model
from transformers import Trainer, TrainingArguments
from trl import SFTConfig, SFTTrainer

from wayforge.contracts.errors import InputError
from wayforge.data.reader import Stream
from wayforge.data.samples import Samples
from wayforge.data.schema import Description
from wayforge.models.backbone import Encoded
from wayforge.models.columns import ColumnTower
from wayforge.models.slow_fast.encoders import LightEncoder, VlmEncoder
from wayforge.models.slow_fast.policy import SlowFastPolicy
from wayforge.models.slow_fast.slow import ANSWER_LENGTH
from wayforge.training.config import Schedule, SftConfig
from wayforge.training.session import Session, lora


def _batches(
    policy: SlowFastPolicy,
    datasets: Mapping[Path, float],
    config: SftConfig,
    seed: int,
    encode: Callable[[Samples], Encoded],
) -> Callable[[list[dict]], Encoded]:
    """A collator from positions in the sample order to a batch, which depends on them and the seed alone."""
    for folder in datasets:
        if (rig := Description.read(folder).rig) != policy.rig:
            raise InputError(
                f"{folder} was recorded with {rig}, and the model has {policy.rig}. Use the same `rig` for both."
            )
    streams = [Stream(folder, seed) for folder in datasets]
    weights = np.array(list(datasets.values())) / sum(datasets.values())

    def collate(examples: list[dict]) -> Encoded:
        first, count = examples[0]["position"], len(examples)
        source, turn = _deal(weights, first // count)
        frames, rows = streams[source].take(turn * count, count)
        return encode(Samples(frames, rows, policy.config, config.noise, np.random.default_rng([seed, first])))

    return collate


def _deal(weights: np.ndarray, batch: int) -> tuple[int, int]:
    """Which dataset batch number `batch` comes from, and how many batches that dataset has given before."""
    for source, share in enumerate(weights[:-1] / np.cumsum(weights[::-1])[:0:-1]):
        taken = int(batch * share)
        if int((batch + 1) * share) > taken:
            return source, taken
        batch -= taken
    return len(weights) - 1, batch


def _positions(schedule: Schedule) -> Dataset:
    return Dataset.from_dict({"position": np.arange(schedule.steps * schedule.batch)})


class _FastTrainer(Trainer):
    """Logs each part of the loss."""

    _parts: dict[str, torch.Tensor] = {}

    def compute_loss(self, model: Any, inputs: Encoded, *_: Any, **__: Any) -> torch.Tensor:
        outputs = model(**inputs)
        self._parts = {name: value.detach() for name, value in outputs.items() if name.endswith("_loss")}
        return outputs["loss"]

    def log(self, logs: dict[str, float], *args: Any) -> None:
        super().log(logs | {name: value.item() for name, value in self._parts.items()}, *args)

    def _save(self, output_dir: str, state_dict: dict | None = None) -> None:
        weights = self.model.state_dict() if state_dict is None else state_dict
        super()._save(output_dir, {name: tensor.contiguous() for name, tensor in weights.items()})


def train_fast(
    policy: SlowFastPolicy, datasets: Mapping[Path, float], config: SftConfig, session: Session
) -> list[dict]:
    if not config.fast.steps:
        return []
    encoder = policy.fast.encoder

    def encode(samples: Samples) -> Encoded:
        given, action, ranges = samples.fast(encoder.reads_reference)
        return encoder.prepare(given) | {"action": torch.from_numpy(action), "ranges": torch.from_numpy(ranges)}

    adapted = None
    if config.fast.lora_rank and isinstance(encoder, VlmEncoder):
        tokens = encoder.backbone.tokenizer.convert_tokens_to_ids(encoder.vocabulary.tokens)
        adapted = get_peft_model(encoder.vlm, lora(config.fast.lora_rank, encoder.vlm, tokens))
    trainer = _FastTrainer(
        policy.fast,
        TrainingArguments(**session.arguments("fast", config.fast), train_sampling_strategy="sequential"),
        _batches(policy, datasets, config, session.seed, encode),
        _positions(config.fast),
    )
    trainer.model_accepts_loss_kwargs = False
    curves = session.train(trainer)
    if adapted:
        adapted.merge_and_unload()
    return curves


def share_front_end(policy: SlowFastPolicy) -> None:
    """Give a tiny slow model the front end that the fast one trained, frozen: it then spends its steps on deciding."""
    tower = getattr(policy.slow.backbone.model.model, "vision_tower", None)
    if isinstance(tower, ColumnTower) and isinstance(policy.fast.encoder, LightEncoder):
        tower.net.load_state_dict(policy.fast.encoder.columns.state_dict())
        tower.config.frozen = policy.slow.backbone.model.config.vision_config.frozen = True


class _SlowTrainer(SFTTrainer):
    """The stock loss, with logits for the answer alone. Off a GPU, the stock trainer scores the prompt too."""

    def compute_loss(
        self, model: Any, inputs: Encoded, *_: Any, num_items_in_batch: Any = None, **__: Any
    ) -> torch.Tensor:
        prompt = {name: tensor for name, tensor in inputs.items() if name != "labels"}
        logits = model(**prompt, use_cache=False, logits_to_keep=ANSWER_LENGTH + 1).logits[:, :-1]
        return torch.nn.functional.cross_entropy(
            logits.float().flatten(0, 1), inputs["labels"][:, -ANSWER_LENGTH:].flatten()
        )


def encode_slow(policy: SlowFastPolicy, samples: Samples) -> Encoded:
    given, pixels = samples.slow()
    encoded = policy.slow.backbone.encode(policy.slow.prompts(given), policy.slow.vocabulary.spell_pixels(pixels))
    labels = encoded["input_ids"].clone()
    labels[:, :-ANSWER_LENGTH] = -100
    return encoded | {"labels": labels}


def train_slow(
    policy: SlowFastPolicy, datasets: Mapping[Path, float], config: SftConfig, session: Session
) -> list[dict]:
    if not config.slow.steps:
        return []
    backbone, rank = policy.slow.backbone, config.slow.lora_rank
    tokens = backbone.tokenizer.convert_tokens_to_ids(policy.slow.vocabulary.tokens)
    trainer = _SlowTrainer(
        backbone.model,
        SFTConfig(
            **session.arguments("slow", config.slow),
            train_sampling_strategy="sequential",
            dataset_kwargs={"skip_prepare_dataset": True},
            max_length=None,
        ),
        _batches(policy, datasets, config, session.seed + 1, lambda samples: encode_slow(policy, samples)),
        _positions(config.slow),
        processing_class=backbone.processor,
        peft_config=lora(rank, backbone.model, tokens) if rank else None,
    )
    trainer.model_accepts_loss_kwargs = False
    curves = session.train(trainer)
    if rank:
        backbone.model = trainer.model.merge_and_unload()
    return curves
