"""Supervised training (ABot-N1 4.2.1). The two systems learn apart: fast by regression, slow by cross-entropy."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from trl import SFTConfig, SFTTrainer

from wayforge.data.reader import Frames, read_instructions
from wayforge.data.samples import Samples
from wayforge.data.schema import Description
from wayforge.data.task_samples import TaskSamples, fast_upsampling, samples_of, slow_upsampling
from wayforge.models.backbone import Encoded
from wayforge.models.columns import TOKENS, ColumnTower
from wayforge.models.slow_fast.answers import Answers
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.slow_fast.encoders import LightEncoder, VlmEncoder
from wayforge.models.slow_fast.fast import FastSystem
from wayforge.models.slow_fast.inputs import SlowInput, slow_text
from wayforge.models.slow_fast.policy import SlowFastPolicy
from wayforge.models.slow_fast.slow import ANSWER_LENGTH, SlowSystem
from wayforge.rollout.labels import word_code
from wayforge.training.batches import Collate, ahead, batches, positions
from wayforge.training.config import SftConfig
from wayforge.training.drills import directions_alone, drill
from wayforge.training.fitting import fit
from wayforge.training.guidance import guidance_loss, guides
from wayforge.training.session import Session, lora, settled

_PARTS = 3
_MATRICES = torch.nn.Linear, torch.nn.Conv2d


def _batches(
    policy: SlowFastPolicy,
    datasets: Mapping[Path, float],
    config: SftConfig,
    seed: int,
    lanes: int,
    encode: Callable[[Samples], Encoded],
    upsampling: Callable[[Frames], np.ndarray] | None = None,
) -> Collate:
    def sample(frames: Frames, rows: np.ndarray, rng: np.random.Generator) -> Encoded:
        return encode(samples_of(frames, rows, policy.config, config.noise, rng))

    return batches(
        policy.rig, "multitask" if policy.config.speaks else "point", datasets, seed, lanes, sample, upsampling
    )


def new_slow_fast(config: SlowFastConfig, data: Description, datasets: Iterable[Path]) -> SlowFastPolicy:
    """An untrained policy. A tiny one that speaks takes its words from the datasets."""
    texts, codes = [slow_text("instruction", "a. b. c.", 1, 2), "nothing"], Counter[int]()
    for folder in datasets if config.speaks else ():
        own = Description.read(folder)
        for number in own.files_of("train")[:: len(own.files) // 12 + 1] if own.task == "multitask" else ():
            frames = Frames(folder, [number])
            texts += list(frames["task.reasoning"][::8])
            codes.update(dict(zip(*np.unique(frames["world.words"], return_counts=True), strict=True)))
        texts += read_instructions(folder, "train")
    fast = FastSystem(config, data.rig, data.body)
    if fast.naming:
        common = [int(code) for code, _ in codes.most_common() if code][: fast.naming.SIZE]
        fast.naming.lexicon[: len(common)] = torch.tensor(common)
    return SlowFastPolicy(config, data.rig, data.body, SlowSystem(config, data.rig, texts=texts), fast)


def train_fast(
    policy: SlowFastPolicy, datasets: Mapping[Path, float], config: SftConfig, session: Session
) -> list[dict]:
    if not config.fast.steps:
        return []
    encoder = policy.fast.encoder

    def encode(samples: Samples) -> Encoded:
        given, labels = samples.fast(encoder.reads_reference)
        return encoder.prepare(given) | {name: torch.from_numpy(label) for name, label in labels.items()}

    pretrained = None
    if isinstance(encoder, VlmEncoder):
        pretrained = encoder.vlm, encoder.backbone.tokenizer.convert_tokens_to_ids(encoder.vocabulary.tokens)
    upsampling = fast_upsampling if policy.config.speaks and policy.fast.naming else None
    collate = _batches(policy, datasets, config, session.seed, config.fast.lanes, encode, upsampling)
    muon = _MATRICES * (config.muon and isinstance(encoder, LightEncoder))
    return fit(policy.fast, "fast", config.fast, collate, session, pretrained, muon)


def share_front_end(policy: SlowFastPolicy) -> None:
    """Give a tiny slow model the front end that the fast one trained, frozen: it then spends its steps on deciding."""
    tower = getattr(policy.slow.backbone.model.model, "vision_tower", None)
    if isinstance(tower, ColumnTower) and isinstance(policy.fast.encoder, LightEncoder):
        tower.net.load_state_dict(policy.fast.encoder.columns.state_dict())
        if tower.signs and (naming := policy.fast.naming) and naming.signs:
            tower.signs.load_state_dict(naming.signs.state_dict())
            tower.sign_probe.copy_(naming.probe(word_code("sign")))
        tower.config.frozen = policy.slow.backbone.model.config.vision_config.frozen = True


class _SlowTrainer(SFTTrainer):
    """The stock loss, with logits for the answer alone. Off a GPU, the stock trainer scores the prompt too."""

    def compute_loss(
        self, model: Any, inputs: Encoded, *_: Any, num_items_in_batch: Any = None, **__: Any
    ) -> torch.Tensor:
        parts = _by_length(inputs) if "guides" in inputs else [inputs]
        losses = torch.stack([_answer_loss(model, part) for part in parts])
        return losses.sum() / (ANSWER_LENGTH * len(inputs["labels"]))


def _answer_loss(model: Any, inputs: Encoded) -> torch.Tensor:
    """Summed over the batch."""
    prompt = {name: tensor for name, tensor in inputs.items() if name not in ("labels", "seed", "guides")}
    longest, wanted = int((inputs["labels"] >= 0).any(0).cumsum(0).count_nonzero()), inputs.get("guides")
    options = {} if wanted is None else {"output_attentions": True}
    outputs = model(**prompt, **options, use_cache=False, logits_to_keep=longest + 1)
    logits, labels = outputs.logits[:, :-1].float().flatten(0, 1), inputs["labels"][:, -longest:].flatten()
    loss = torch.nn.functional.cross_entropy(logits, labels, reduction="sum")
    return loss if wanted is None else loss + guidance_loss(outputs.attentions, wanted)


def _by_length(inputs: Encoded) -> list[Encoded]:
    """A tiny model's batch in parts that need less padding. Every rank makes as many."""
    lengths, parts = inputs["attention_mask"].sum(1), []
    images = inputs["pixel_values"].split(inputs["images"].tolist())
    for rows in lengths.argsort().tensor_split(min(_PARTS, len(lengths))):
        kept = slice(-int(lengths[rows].max()), None)
        part = {name: inputs[name][rows, kept] for name in ("input_ids", "attention_mask", "labels")}
        part["pixel_values"] = torch.cat([images[row] for row in rows])
        parts.append(part | {"guides": inputs["guides"][rows, :, kept, kept]})
    return parts


def encode_slow(policy: SlowFastPolicy, samples: Samples) -> Encoded:
    (given, answers), backbone, naming = samples.slow(), policy.slow.backbone, policy.fast.naming
    if not (backbone.is_tiny and isinstance(samples, TaskSamples)):
        return _labelled(policy.slow, given, answers)
    lexicon, focus = frozenset(naming.lexicon.tolist() if naming else ()), samples.focus()
    given, drilled = drill(samples, lexicon, given, answers, focus)
    encoded = _labelled(policy.slow, given, answers)
    encoded["guides"] = guides(backbone, lexicon, samples.strips("world.words"), focus, encoded)
    rows, comma = torch.from_numpy(drilled), backbone.tokenizer.convert_tokens_to_ids(",")
    encoded["labels"][rows] = directions_alone(encoded["labels"][rows], comma)
    return encoded | {"images": (encoded["input_ids"] == backbone.model.config.image_token_id).sum(1) // TOKENS}


def _labelled(slow: SlowSystem, given: SlowInput, answers: Answers) -> Encoded:
    spelt = slow.schema.spell(given.tasks, answers)
    encoded = slow.backbone.encode(slow.prompts(given), spelt)
    ids, width = encoded["input_ids"], encoded["input_ids"].shape[1]
    tokens = slow.backbone.tokenizer.backend_tokenizer.encode_batch(spelt, add_special_tokens=False)
    lengths = torch.tensor([len(own.ids) + 1 for own in tokens])
    return encoded | {"labels": ids.masked_fill(torch.arange(width) < width - lengths[:, None], -100)}


def train_slow(
    policy: SlowFastPolicy, datasets: Mapping[Path, float], config: SftConfig, session: Session
) -> list[dict]:
    if not config.slow.steps:
        return []
    backbone, rank = policy.slow.backbone, config.slow.lora_rank
    tokens = backbone.tokenizer.convert_tokens_to_ids(policy.slow.vocabulary.tokens)
    muon = _MATRICES * (config.muon and backbone.is_tiny and not rank)
    upsampling, encode = slow_upsampling if policy.config.speaks else None, partial(encode_slow, policy)
    collate = _batches(policy, datasets, config, session.seed + 1, config.slow.lanes, encode, upsampling)
    trainer = _SlowTrainer(
        settled(backbone.model),
        SFTConfig(
            **session.arguments("slow", config.slow),
            train_sampling_strategy="sequential",
            dataset_kwargs={"skip_prepare_dataset": True},
            max_length=None,
        ),
        ahead(collate, config.slow, session.ranks),
        positions(config.slow),
        processing_class=backbone.processor,
        optimizers=(session.optimiser(backbone.model, config.slow, muon), None),
        peft_config=lora(rank, backbone.model, tokens) if rank else None,
    )
    trainer.model_accepts_loss_kwargs = False
    curves = session.train(trainer)
    if rank:
        backbone.model = trainer.model.merge_and_unload()
    return curves
