"""The slow system (ABot-N1 eq. 5): views, memory, goal and the previous decision in; pixel goals out."""

from collections.abc import Iterable

import numpy as np
import torch

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.models.backbone import Backbone, Continuation, Encoded, Prompt
from wayforge.models.graphs import Graph
from wayforge.models.manifest import TINY
from wayforge.models.sight import Sight
from wayforge.models.slow_fast.answers import Answers, Schema
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.slow_fast.inputs import SlowInput
from wayforge.models.slow_fast.smooth import smooth_bins
from wayforge.models.slow_fast.tiny import LONGEST_TEXT, build_tiny
from wayforge.models.slow_fast.vocabulary import OPENERS, Vocabulary, plain, task_token

ANSWER_LENGTH = 3  # direction, row and the end token


class SlowSystem:
    def __init__(
        self, config: SlowFastConfig, rig: Rig, backbone: Backbone | None = None, texts: Iterable[str] = ()
    ) -> None:
        """Wraps a trained `backbone`, or starts the one that `config` names, with `texts` as its language."""
        self.vocabulary = Vocabulary(rig, config.slow.columns, config.slow.rows, config.speaks)
        if backbone is None and config.slow.backbone == TINY:
            backbone = build_tiny(config, self.vocabulary, texts)
        elif backbone is None:
            backbone = Backbone.load(config.slow.backbone, **config.slow.processor)
            backbone.add_tokens(self.vocabulary.tokens)
            spread = backbone.model.get_input_embeddings().weight.detach().std()
            smooth_bins(backbone.model, backbone.tokenizer.get_vocab(), self.vocabulary, spread, spread / 4)
        self.backbone = backbone
        self._directions, self._rows = (
            np.array(backbone.tokenizer.convert_tokens_to_ids(tokens))
            for tokens in (self.vocabulary.directions, self.vocabulary.rows)
        )
        self.schema = Schema(self.vocabulary, backbone.tokenizer, backbone.model.get_output_embeddings().out_features)
        self.sight, self._choices = Sight(backbone), dict[torch.device, list[torch.Tensor]]()
        self.graph = Graph(backbone.model, self._choose, backbone.is_tiny, ragged=("input_ids", "attention_mask"))

    def prompts(self, given: SlowInput) -> list[Prompt]:
        """The goal comes before the views, so that a causal model reads them with the goal in mind."""
        remembers = ~np.isnan(given.prior[:, 0])
        trail = np.where(remembers[:, None, None], given.trail, np.nan)
        points = np.concatenate([given.goal[:, None], given.prior[:, None], trail], axis=1)
        words, each = self.vocabulary.spell_points(points.reshape(-1, 2)), points.shape[1]
        tasks = given.tasks or ["point"] * len(points)
        return [
            [
                task_token(tasks[n]) + "".join(words[n * each : (n + 1) * each]),
                *given.images[n],
                *(given.history[n] if remembers[n] else ()),
                self._text(given, n) + OPENERS[tasks[n]],
            ]
            for n in range(len(points))
        ]

    def _text(self, given: SlowInput, n: int) -> str:
        """Words come after the views, so that these keep their positions."""
        if not given.tasks:
            return ""
        if self.backbone.is_tiny and len(given.texts[n]) > LONGEST_TEXT:
            raise InputError(f"this model reads {LONGEST_TEXT} characters at once. Write shorter sentences.")
        legs = (
            self.vocabulary.spell_points(given.legs[n])
            if given.legs is not None and given.tasks[n] == "instruction"
            else ()
        )
        return plain(given.texts[n]) + "".join(legs)

    def _encode(self, given: SlowInput) -> Encoded:
        prompts = self.prompts(given)
        encoded = self.backbone.encode(prompts)
        if self.sight.capacity and self.backbone.takes_features:
            images = [part for prompt in prompts for part in prompt if not isinstance(part, str)]
            return self.backbone.with_features(encoded, self.sight(images))
        return encoded

    def answer(self, given: SlowInput, reluctance: np.ndarray | float = 0.0) -> Answers:
        """As `decide`, for any task. Only a first decision may say that its target is absent."""
        if set(given.tasks) <= {"point"}:
            return Answers.of(self.decide(given, reluctance))
        with torch.inference_mode(), torch.autocast(self.graph.device.type, torch.bfloat16, self.graph.halved):
            continuation = Continuation(self.backbone.model, self._encode(given))
            return self.schema.decode(continuation, given.tasks, np.isnan(given.prior[:, 0]), reluctance)

    def decide(self, given: SlowInput, reluctance: np.ndarray | float = 0.0) -> np.ndarray:
        """Point goal's pixels [B, 3], as `Schema.decode` gives them, in one graph."""
        encoded = self._encode(given)
        reluctance = np.broadcast_to(reluctance, (len(given.goal), len(self._directions))).astype(np.float32)
        direction, row = (logits.argmax(1) for logits in self.graph(reluctance=reluctance, **encoded))
        return self.vocabulary.pixels(
            direction, np.where(direction < self.vocabulary.seen_directions, row, len(self._rows) - 1)
        )

    def _choose(self, reluctance: torch.Tensor, **encoded: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The logits of each direction, and those of each row once the best direction is said."""
        if (device := reluctance.device) not in self._choices:  # copied once, since a CUDA graph cannot
            with torch.inference_mode(False):
                self._choices[device] = [torch.tensor(ids).to(device) for ids in (self._directions, self._rows[:-1])]
        (directions, rows), answer = self._choices[device], Continuation(self.backbone.model, encoded)
        logits = answer.logits.index_select(1, directions) - reluctance
        return logits, answer.extend(directions[logits.argmax(1)][:, None])[:, -1].index_select(1, rows)
