"""The fast system (ABot-N1 eq. 6-7): an encoder, then a QFormer and an MLP, or else a DiT, that give waypoints."""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from wayforge.contracts.cameras import Rig
from wayforge.contracts.robot import CONTROL_PERIOD, HORIZON, Body
from wayforge.models.expert import Expert, Layout
from wayforge.models.graphs import Graph
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.slow_fast.encoders import Hidden, LightEncoder, VlmEncoder, open_encoder
from wayforge.models.slow_fast.inputs import FastInput
from wayforge.models.slow_fast.naming import Naming

_STEP_WEIGHTS = (2.0, 1.0, 0.8, 0.6, 0.6)  # the first waypoint is the one that is driven
_Result = tuple[torch.Tensor, dict[str, torch.Tensor]]


class FastSystem(nn.Module):
    def __init__(self, config: SlowFastConfig, rig: Rig, body: Body, stored: Path | None = None) -> None:
        """`stored` is the folder of a checkpoint's fast system, whose weights are yet to be loaded."""
        super().__init__()
        width, self.encoder = config.fast.width, open_encoder(config, rig, stored)
        self.dit = config.fast.dit and Expert(config.fast.dit, Layout(HORIZON, 5), width, width)
        if not self.dit:
            self.queries = nn.Parameter(0.3 * torch.randn(HORIZON, width))
            self.qformer = nn.ModuleList(
                nn.TransformerDecoderLayer(
                    width, 4, 4 * width, 0.0, functional.hardswish, batch_first=True, norm_first=True
                )
                for _ in range(config.fast.layers)
            )
            self.head = nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, 5 + config.speaks)
            )
        self.naming = Naming(config.wide) if config.speaks and isinstance(self.encoder, LightEncoder) else None
        scale = torch.ones(HORIZON, 4)
        scale[:, :2] = body.max_speed * CONTROL_PERIOD * torch.arange(1, HORIZON + 1)[:, None]
        self.scale: torch.Tensor
        self.register_buffer("scale", scale)
        self.graph = Graph(self, lambda **given: (self(**given)["action"],), not isinstance(self.encoder, VlmEncoder))

    def forward(
        self, action: torch.Tensor | None = None, ranges: torch.Tensor | None = None,
        acting: torch.Tensor | None = None, words: torch.Tensor | None = None, **prepared: torch.Tensor,
    ) -> dict[str, torch.Tensor]:  # fmt: skip
        """`action` [B, HORIZON, 5]: x, y, sin, cos and the arrive logit (eq. 2); then clearance, if it speaks.

        Given labels, the losses instead. Rows that are not `acting` teach the front end alone.
        """
        hidden = self.encoder(**prepared)
        label = None if action is None else torch.cat([action[..., :4] / self.scale, action[..., 4:]], -1)
        weights = (
            torch.ones_like(hidden.states[:, :1, :1], dtype=torch.float32) if acting is None else acting[:, None, None]
        )
        guess, losses = (
            self._flow(self.dit, hidden, label, weights) if self.dit else self._query(hidden, label, weights)
        )
        if not losses:
            return {"action": torch.cat([guess[..., :4] * self.scale, guess[..., 4:]], -1)}
        if hidden.log_ranges is not None and ranges is not None:
            # Near obstacles are the ones that get hit, so they weigh more.
            target, known = ranges.flatten(1).clamp(min=0.15), ranges.flatten(1) > 0  # a real log has none
            errors = functional.smooth_l1_loss(hidden.log_ranges, target.log(), beta=0.05, reduction="none")
            losses["range_loss"] = 3 * (known * errors / target.sqrt()).mean()
        if self.naming and words is not None:
            losses |= self.naming(prepared["images"], hidden.strips, words, weights.flatten())
        return losses | {"loss": torch.stack(list(losses.values())).sum()}

    def _query(self, hidden: Hidden, label: torch.Tensor | None, weights: torch.Tensor) -> _Result:
        queries = self.queries + hidden.states[:, :1]
        with sdpa_kernel(SDPBackend.MATH):  # the fused kernels are slower for five queries
            for layer in self.qformer:
                queries = layer(queries, hidden.states, memory_key_padding_mask=hidden.padding)
        with torch.autocast(queries.device.type, enabled=False):
            guess = self.head(queries.to(self.queries.dtype)).float()
        if label is None:
            return guess, {}
        errors = weights * functional.smooth_l1_loss(guess[..., :4], label[..., :4], beta=0.1, reduction="none")
        flags = guess[..., 4 : label.shape[-1]]
        return guess, {
            "waypoint_loss": 4 * (errors.mean((0, 2)) * errors.new_tensor(_STEP_WEIGHTS)).mean(),
            "arrival_loss": functional.binary_cross_entropy_with_logits(flags, label[..., 4:], weights)
            * flags.shape[-1],
        }

    def _flow(self, dit: Expert, hidden: Hidden, label: torch.Tensor | None, weights: torch.Tensor) -> _Result:
        states = hidden.states if hidden.padding is None else hidden.states * ~hidden.padding[..., None]
        none = torch.zeros_like(states[:, 0, 0], dtype=torch.long)
        given = {"context": states[:, 1:], "body": states[:, 0], "prefix": none, "halting": none}
        if label is None:
            blank = none[:, None, None].float().expand(-1, HORIZON, 5)
            return dit.sample(blank, known=blank, **given), {}
        chunk = torch.cat([label[..., :4], 2 * label[..., 4:5] - 1], -1)
        return chunk, {"waypoint_loss": 4 * dit.loss(chunk, weights[:, 0].expand(-1, 5), **given)}

    def steer(self, given: FastInput) -> tuple[np.ndarray, np.ndarray]:
        """Waypoints [B, HORIZON, 3] (x, y, yaw), and flags [B, 1 or 2, HORIZON]: arrive, and perhaps clear."""
        action = self.graph(**self.encoder.prepare(given))[0].astype(float)
        return np.dstack([action[..., :2], np.arctan2(action[..., 2], action[..., 3])]), action[..., 4:].swapaxes(
            1, 2
        ) > 0
