"""Supervised training (ABot-N1 4.2.1). The two systems learn apart: fast by regression, slow by cross-entropy."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from trl import SFTConfig, SFTTrainer

from wayforge.data.reader import Frames
from wayforge.data.samples import Samples
from wayforge.models.backbone import Encoded
from wayforge.models.columns import ColumnTower
from wayforge.models.slow_fast.encoders import LightEncoder, VlmEncoder
from wayforge.models.slow_fast.policy import SlowFastPolicy
from wayforge.models.slow_fast.slow import ANSWER_LENGTH
from wayforge.training.batches import Collate, batches, positions
from wayforge.training.config import SftConfig
from wayforge.training.fitting import fit
from wayforge.training.session import Session, lora, settled


def _batches(
    policy: SlowFastPolicy,
    datasets: Mapping[Path, float],
    config: SftConfig,
    seed: int,
    lanes: int,
    encode: Callable[[Samples], Encoded],
) -> Collate:
    def sample(frames: Frames, rows: np.ndarray, rng: np.random.Generator) -> Encoded:
        return encode(Samples(frames, rows, policy.config, config.noise, rng))

    return batches(policy.rig, "point", datasets, seed, lanes, sample)


def train_fast(
    policy: SlowFastPolicy, datasets: Mapping[Path, float], config: SftConfig, session: Session
) -> list[dict]:
    if not config.fast.steps:
        return []
    encoder = policy.fast.encoder

    def encode(samples: Samples) -> Encoded:
        given, action, ranges = samples.fast(encoder.reads_reference)
        return encoder.prepare(given) | {"action": torch.from_numpy(action), "ranges": torch.from_numpy(ranges)}

    pretrained = None
    if isinstance(encoder, VlmEncoder):
        pretrained = encoder.vlm, encoder.backbone.tokenizer.convert_tokens_to_ids(encoder.vocabulary.tokens)
    collate = _batches(policy, datasets, config, session.seed, config.fast.lanes, encode)
    return fit(policy.fast, "fast", config.fast, collate, session, pretrained)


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
        prompt = {name: tensor for name, tensor in inputs.items() if name not in ("labels", "seed")}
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
        settled(backbone.model),
        SFTConfig(
            **session.arguments("slow", config.slow),
            train_sampling_strategy="sequential",
            dataset_kwargs={"skip_prepare_dataset": True},
            max_length=None,
        ),
        _batches(
            policy, datasets, config, session.seed + 1, config.slow.lanes, lambda samples: encode_slow(policy, samples)
        ),
        positions(config.slow),
        processing_class=backbone.processor,
        peft_config=lora(rank, backbone.model, tokens) if rank else None,
    )
    trainer.model_accepts_loss_kwargs = False
    curves = session.train(trainer)
    if rank:
        backbone.model = trainer.model.merge_and_unload()
    return curves
