"""The slow system (ABot-N1 eq. 5): views, memory, goal and the previous decision in; an affordance pixel out."""

import numpy as np
import torch

from wayforge.contracts.cameras import Rig
from wayforge.models.backbone import Backbone, Continuation, Prompt
from wayforge.models.graphs import Graph
from wayforge.models.manifest import TINY
from wayforge.models.sight import Sight
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.slow_fast.inputs import SlowInput
from wayforge.models.slow_fast.tiny import build_tiny
from wayforge.models.slow_fast.vocabulary import ANSWER, TASK, Vocabulary

ANSWER_LENGTH = 3  # direction, row and the end token


class SlowSystem:
    def __init__(self, config: SlowFastConfig, rig: Rig, backbone: Backbone | None = None) -> None:
        """Wraps a trained `backbone`, or starts the one that `config` names."""
        self.vocabulary = Vocabulary(rig, config.slow.columns, config.slow.rows)
        if backbone is None and config.slow.backbone == TINY:
            backbone = build_tiny(config.slow, self.vocabulary, len(config.trail))
        elif backbone is None:
            backbone = Backbone.load(config.slow.backbone, **config.slow.processor)
            backbone.add_tokens(self.vocabulary.tokens)
        self.backbone = backbone
        self._directions, self._rows = (
            np.array(backbone.tokenizer.convert_tokens_to_ids(tokens))
            for tokens in (self.vocabulary.directions, self.vocabulary.rows)
        )
        self.sight, self._choices = Sight(backbone), dict[torch.device, list[torch.Tensor]]()
        self.graph = Graph(backbone.model, self._choose, backbone.is_tiny, ragged=("input_ids", "attention_mask"))

    def prompts(self, given: SlowInput) -> list[Prompt]:
        """The goal comes before the views, so that a causal model reads them with the goal in mind."""
        remembers = ~np.isnan(given.prior[:, 0])
        trail = np.where(remembers[:, None, None], given.trail, np.nan)
        points = np.concatenate([given.goal[:, None], given.prior[:, None], trail], axis=1)
        words, each = self.vocabulary.spell_points(points.reshape(-1, 2)), points.shape[1]
        return [
            [
                TASK + "".join(words[n * each : (n + 1) * each]),
                *given.images[n],
                *(given.history[n] if remembers[n] else ()),
                ANSWER,
            ]
            for n in range(len(points))
        ]

    def decide(self, given: SlowInput, reluctance: np.ndarray | float = 0.0) -> np.ndarray:
        """Pixels [B, 3], decoded greedily within the schema. `reluctance` [B, directions] is taken from the logits."""
        prompts = self.prompts(given)
        encoded = self.backbone.encode(prompts)
        if self.sight.capacity and self.backbone.takes_features:
            images = [part for prompt in prompts for part in prompt if not isinstance(part, str)]
            encoded = self.backbone.with_features(encoded, self.sight(images))
        reluctance = np.broadcast_to(reluctance, (len(prompts), len(self._directions))).astype(np.float32)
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

    def parse(self, answers: list[list[int]]) -> np.ndarray:
        """Pixels [N, 3] from freely sampled token ids; NaN for an answer that breaks the schema."""
        end = self.backbone.tokenizer.eos_token_id
        ids = np.array([answer[:2] if answer[2:] == [end] else [-1, -1] for answer in answers])
        matches = ids[:, :1] == self._directions, ids[:, 1:] == self._rows
        return self.vocabulary.pixels(*(np.where(match.any(1), match.argmax(1), -1) for match in matches))
