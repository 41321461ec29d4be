"""Supervised training of the whole-body model: both systems at once (TANGO 3.3)."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wayforge.contracts.errors import InputError
from wayforge.data.motion_samples import motion_samples, target_statistics, upsampling
from wayforge.data.quiz import Entry, read_quiz, watch
from wayforge.data.reader import Frames, read_instructions
from wayforge.data.schema import Description
from wayforge.models.whole_body.config import WholeBodyConfig
from wayforge.models.whole_body.model import LONGEST_ANSWER
from wayforge.models.whole_body.policy import WholeBodyPolicy
from wayforge.tasks.traverse_words import reworded
from wayforge.training.batches import batches
from wayforge.training.config import SftConfig
from wayforge.training.fitting import fit
from wayforge.training.session import Session

_QUIZ_SHARE = 8  # a batch has a question of the user's for this many rows


def new_policy(config: WholeBodyConfig, datasets: Mapping[Path, float], sft: SftConfig) -> WholeBodyPolicy:
    """Untrained, with the vocabulary and the statistics of these datasets' training splits."""
    data = Description.read(next(iter(datasets)))

    def texts() -> Iterator[str]:
        rng = np.random.default_rng(0)
        yield from (reworded(text, False, rng) for folder in datasets for text in read_instructions(folder, "train"))
        yield from (text for entry in _quiz(sft) for text in (entry.question, entry.answer))

    policy = WholeBodyPolicy.untrained(config, data.rig, data.body, list(texts()))
    policy.model.centre, policy.model.spread = (torch.tensor(own).float() for own in target_statistics(datasets))
    return policy


def train_whole_body(
    policy: WholeBodyPolicy, datasets: Mapping[Path, float], config: SftConfig, session: Session
) -> list[dict]:
    model, quiz = policy.model, _quiz(config)
    policy.trackers = sorted(
        {*policy.trackers, *(Description.read(own).robot["tracker"] or "none" for own in datasets)}
    )

    def encode(frames: Frames, rows: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
        situation, labels = motion_samples(frames, rows, policy.history, config.noise.mirror, rng)
        batch: dict[str, Any] = model.prepare(situation) | {
            name: torch.from_numpy(array if name == "answers" else array.astype(np.float32))
            for name, array in labels._asdict().items()
        }
        batch["video"] |= model.pixels(situation.images)
        if quiz:
            batch["quiz"] = _encode_quiz(
                policy, [quiz[index] for index in rng.integers(len(quiz), size=-(-len(rows) // _QUIZ_SHARE))]
            )
        return batch

    collate = batches(policy.rig, "traverse", datasets, session.seed, config.whole_body.lanes, encode, upsampling)
    adapted = None if model.backbone.is_tiny else (model.vlm, model.asked.tolist() + model.answers.tolist())
    muon = (torch.nn.Linear,) * model.backbone.is_tiny
    return fit(model, "whole_body", config.whole_body, collate, session, adapted, muon)


def _quiz(config: SftConfig) -> list[Entry]:
    return read_quiz(Path(config.questions)) if config.questions else []


def _encode_quiz(policy: WholeBodyPolicy, entries: list[Entry]) -> dict[str, Any]:
    tokenizer = policy.model.backbone.tokenizer
    images, ages = map(np.array, zip(*(watch(entry, policy.rig, policy.history) for entry in entries), strict=True))
    trail = np.zeros((len(entries), ages.max() + 1, 4))  # a video says nothing of where it was taken
    answers = [[*tokenizer.encode(entry.answer, add_special_tokens=False), tokenizer.eos_token_id] for entry in entries]
    if max(map(len, answers)) > LONGEST_ANSWER:
        raise InputError(f"an answer in sft.questions has more than {LONGEST_ANSWER} tokens. Shorten it.")
    labels = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, answers)), True, -100)
    video = policy.model.prepare_video([entry.question for entry in entries], ages, trail) | policy.model.pixels(images)
    return {"video": video, "ending": labels.clamp(min=0), "labels": labels}
