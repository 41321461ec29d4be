"""System 2 and system 1 as one network (TANGO 3.3)."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from wayforge.contracts.cameras import RANGE_COLUMNS
from wayforge.contracts.errors import InputError
from wayforge.contracts.motion import RANGE_BANDS
from wayforge.models.backbone import Backbone, Encoded
from wayforge.models.columns import TOKENS, pooled
from wayforge.models.expert import Expert, Layout
from wayforge.models.whole_body.body import BODY, GLIMPSE, body_features, glimpses
from wayforge.models.whole_body.config import WholeBodyConfig
from wayforge.models.whole_body.memory import Situation
from wayforge.models.whole_body.questions import ANSWERS, ASKED
from wayforge.models.whole_body.target import HORIZON, LONGEST_PREFIX, PATCH, TARGET, as_target

FLOW_WEIGHT = 20.0  # w_FM
LONGEST_TEXT, LONGEST_ANSWER = 400, 100  # tokens


def _mlp(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, 256), nn.SiLU(), nn.Linear(256, outputs))


class WholeBodyModel(nn.Module):
    """The VLM reads the instruction, the remembered frames, the body, the present frame, and then the questions."""

    asked: torch.Tensor
    answers: torch.Tensor
    centre: torch.Tensor
    spread: torch.Tensor

    def __init__(self, config: WholeBodyConfig, backbone: Backbone) -> None:
        super().__init__()
        backbone.add_tokens(ASKED + ANSWERS)
        self.backbone, self.vlm, self.slots = backbone, backbone.model, config.history.slots
        width, tokens = backbone.width, sum(rows * columns for rows, columns in self.slots)
        for name, own in (("asked", ASKED), ("answers", ANSWERS)):
            self.register_buffer(name, torch.tensor(backbone.tokenizer.convert_tokens_to_ids(own)), persistent=False)
        # A robot sends the same instruction at every step.
        self._spell = lru_cache(64)(lambda *texts: backbone.tokenizer(list(texts), padding=True, return_tensors="np"))
        self.places = nn.Parameter(0.05 * torch.randn(tokens, width))
        self.read_body, self.read_glimpse = _mlp(BODY, width), _mlp(GLIMPSE, width)
        self.range_head = nn.Linear(width, len(RANGE_BANDS) * RANGE_COLUMNS // TOKENS) if backbone.is_tiny else None
        self.expert = Expert(config.expert, Layout(HORIZON, TARGET, PATCH, stiffness=1), width, BODY)
        self.register_buffer("centre", torch.zeros(HORIZON, TARGET))
        self.register_buffer("spread", torch.ones(HORIZON, TARGET))

    def prepare(self, given: Situation) -> dict[str, Any]:
        """The tensors that training and inference share. `video` lacks its `pixels`."""
        known = np.pad(as_target(given.committed), ((0, 0), (0, HORIZON - LONGEST_PREFIX), (0, 0)))
        return {
            "video": self.prepare_video(given.instructions, given.ages, given.trail),
            "body": torch.from_numpy(body_features(given.state, given.trail)),
            "chunk": torch.from_numpy(known).float(),
            "prefix": torch.from_numpy(given.prefix),
            "halting": torch.from_numpy(given.halting),
        }

    def prepare_video(self, texts: Sequence[str], ages: np.ndarray, trail: np.ndarray) -> dict[str, Any]:
        words = self._spell(*texts)
        if (count := words["input_ids"].shape[1]) > LONGEST_TEXT:
            raise InputError(
                f"an instruction or question has {count} tokens, and the limit is {LONGEST_TEXT}. Shorten it."
            )
        return {
            "words": torch.from_numpy(words["input_ids"]).long(),
            "spoken": torch.from_numpy(words["attention_mask"]).long(),
            "filled": torch.from_numpy(ages >= 0),
            "glimpses": torch.from_numpy(glimpses(trail, ages)).float(),
        }

    def pixels(self, images: np.ndarray) -> dict[str, Encoded]:
        """`Situation.images`, for training."""
        frames = stacked(images)
        past = self.backbone.pixels(frames[:, 1:].reshape(-1, *frames.shape[2:])) if len(self.slots) > 1 else {}
        return {"present": self.backbone.pixels(frames[:, 0]), "past": past}

    def _see(self, video: dict[str, Any]) -> list[torch.Tensor]:
        frames = [self.backbone.see(video["present"])]
        if video["past"]:
            with torch.no_grad():  # each was the present frame of another sample, and trained the tower then
                frames += self.backbone.see(video["past"]).unflatten(0, (len(frames[0]), -1)).unbind(1)
        return frames

    def _read(
        self, frames: Sequence[torch.Tensor], video: dict[str, Any], body: torch.Tensor | None, ending: torch.Tensor
    ) -> torch.Tensor:
        """The VLM's states from the present frame to the end of the tokens `ending`."""
        embed = self.vlm.get_input_embeddings()
        whens, parts, masks = self.read_glimpse(video["glimpses"]), [], []
        for slot in reversed(range(len(frames))):
            tokens = pooled(frames[slot], self.slots[slot]).flatten(2).transpose(1, 2)
            parts.append(tokens + whens[:, slot, None])
            masks.append(video["filled"][:, slot, None].expand(tokens.shape[:2]))
        endings = embed(ending)
        if body is not None:
            own = self.read_body(body)[:, None]
            parts[-1], endings = parts[-1] + own, endings + own
        states = self.vlm.get_decoder()(
            inputs_embeds=torch.cat([embed(video["words"]), torch.cat(parts, 1) + self.places, endings], 1),
            attention_mask=torch.cat([video["spoken"], *masks, torch.ones_like(ending)], 1),
            use_cache=False,
        ).last_hidden_state
        return states[:, -parts[-1].shape[1] - ending.shape[1] :]

    def _ask(
        self, frames: Sequence[torch.Tensor], video: dict[str, Any], body: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The expert's context z, and logits [B, questions, BINS]."""
        states = self._read(frames, video, body, self.asked.expand(body.shape[0], -1))
        return states, self.vlm.get_output_embeddings()(states[:, -len(ASKED) :]).index_select(2, self.answers).float()

    def forward(
        self, video: dict[str, Any], body: torch.Tensor, chunk: torch.Tensor, prefix: torch.Tensor,
        halting: torch.Tensor, weights: torch.Tensor, answers: torch.Tensor, ranges: torch.Tensor,
        quiz: dict[str, Any] | None = None,
    ) -> Encoded:  # fmt: skip
        """L = L_CE + w_FM L_FM. `chunk` is the whole label here, and `quiz` holds questions in free text."""
        frames = self._see(video)
        seen, (context, logits) = frames[0], self._ask(frames, video, body)
        given = {"context": context, "body": body, "prefix": prefix, "halting": halting}
        surprises = functional.cross_entropy(logits.transpose(1, 2), answers, reduction="none").mean(0)
        losses = {
            "flow_loss": FLOW_WEIGHT * self.expert.loss((chunk - self.centre) / self.spread, weights, **given),
            "answer_loss": surprises.mean(),
        }
        if self.range_head:
            # Near things are the ones that get hit, so they weigh more.
            guess = (
                self.range_head(seen[:, :, 0].transpose(1, 2))
                .float()
                .view(len(seen), RANGE_COLUMNS, -1)
                .transpose(1, 2)
            )
            errors = functional.smooth_l1_loss(guess, ranges.clamp(min=0.1).log(), beta=0.05, reduction="none")
            losses["range_loss"] = 6 * (errors / ranges.clamp(min=0.3).sqrt()).mean()
        if quiz:
            states = self._read(self._see(quiz["video"]), quiz["video"], None, quiz["ending"])
            logits = self.vlm.get_output_embeddings()(states[:, -quiz["ending"].shape[1] - 1 : -1]).float()
            losses["quiz_loss"] = functional.cross_entropy(logits.transpose(1, 2), quiz["labels"])
        each = {f"{name.strip('<>')}_loss": surprise for name, surprise in zip(ASKED, surprises, strict=True)}
        return losses | each | {"loss": torch.stack(list(losses.values())).sum()}

    def think(self, frames: torch.Tensor, body: torch.Tensor, **video: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """From features [B, F, width, rows, columns]: z, and the chance of each answer [B, questions, BINS]."""
        context, logits = self._ask([frames[:, slot] for slot in range(len(self.slots))], video, body)
        return context.float(), logits.softmax(-1)

    def move(self, noise: torch.Tensor, chunk: torch.Tensor, **given: torch.Tensor) -> tuple[torch.Tensor]:
        """Targets [B, HORIZON, TARGET]."""
        standard = self.expert.sample(noise, known=(chunk - self.centre) / self.spread, **given)
        return (standard * self.spread + self.centre,)


def stacked(images: np.ndarray) -> np.ndarray:
    """[B, F, V x H, W, 3]: each frame's views, one above the other."""
    return images.reshape(*images.shape[:2], -1, *images.shape[-2:])
