"""The fast system (ABot-N1 eq. 6-7): an encoder, a QFormer over its hidden states, and an MLP that gives waypoints."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from wayforge.contracts.cameras import Rig
from wayforge.contracts.robot import CONTROL_PERIOD, HORIZON, Body
from wayforge.models.backbone import Backbone
from wayforge.models.manifest import TINY
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.slow_fast.encoders import LightEncoder, VlmEncoder
from wayforge.models.slow_fast.inputs import FastInput
from wayforge.models.slow_fast.vocabulary import Vocabulary

_STEP_WEIGHTS = (2.0, 1.0, 0.8, 0.6, 0.6)  # the first waypoint is the one that is driven


class FastSystem(nn.Module):
    def __init__(self, config: SlowFastConfig, rig: Rig, body: Body, backbone: Backbone | None = None) -> None:
        super().__init__()
        width = config.fast.width
        self.encoder: LightEncoder | VlmEncoder
        if config.fast.backbone == TINY:
            self.encoder = LightEncoder(rig, width)
        else:
            vocabulary = Vocabulary(rig, config.slow.columns, config.slow.rows)
            backbone = backbone or Backbone.load(config.fast.backbone, **config.fast.processor)
            backbone.add_tokens(vocabulary.tokens)
            self.encoder = VlmEncoder(backbone, vocabulary, width)
        self.queries = nn.Parameter(0.3 * torch.randn(HORIZON, width))
        self.qformer = nn.ModuleList(
            nn.TransformerDecoderLayer(
                width, 4, 4 * width, 0.0, functional.hardswish, batch_first=True, norm_first=True
            )
            for _ in range(config.fast.layers)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, 5))
        scale = torch.ones(HORIZON, 4)
        scale[:, :2] = body.max_speed * CONTROL_PERIOD * torch.arange(1, HORIZON + 1)[:, None]
        self.scale: torch.Tensor
        self.register_buffer("scale", scale)

    def forward(
        self, action: torch.Tensor | None = None, ranges: torch.Tensor | None = None, **prepared: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        """`action` [B, HORIZON, 5]: x, y, sin, cos and the arrive logit (eq. 2); with labels, the losses too."""
        hidden = self.encoder(**prepared)
        queries = self.queries + hidden.states[:, :1]
        with sdpa_kernel(SDPBackend.MATH):  # the fused kernels are slower for five queries
            for layer in self.qformer:
                queries = layer(queries, hidden.states, memory_key_padding_mask=hidden.padding)
        with torch.autocast(queries.device.type, enabled=False):
            motion, arrive = self.head(queries.to(self.queries.dtype)).float().split([4, 1], -1)
        outputs = {"action": torch.cat([motion * self.scale, arrive], -1)}
        if action is not None:
            errors = functional.smooth_l1_loss(motion, action[..., :4] / self.scale, beta=0.1, reduction="none")
            losses = {
                "waypoint_loss": 4 * (errors.mean((0, 2)) * errors.new_tensor(_STEP_WEIGHTS)).mean(),
                "arrival_loss": functional.binary_cross_entropy_with_logits(arrive, action[..., 4:]),
            }
            if hidden.log_ranges is not None and ranges is not None:
                # Near obstacles are the ones that get hit, so they weigh more.
                target = ranges.flatten(1).clamp(min=0.15)
                errors = functional.smooth_l1_loss(hidden.log_ranges, target.log(), beta=0.05, reduction="none")
                losses["range_loss"] = 3 * (errors / target.sqrt()).mean()
            outputs |= losses | {"loss": torch.stack(list(losses.values())).sum()}
        return outputs

    @torch.inference_mode()
    def steer(self, given: FastInput) -> tuple[np.ndarray, np.ndarray]:
        """Waypoints [B, HORIZON, 3] (x, y, yaw) and arrive flags [B, HORIZON]."""
        prepared = {name: tensor.to(self.scale.device) for name, tensor in self.encoder.prepare(given).items()}
        action = self(**prepared)["action"].double().cpu().numpy()
        return np.dstack([action[..., :2], np.arctan2(action[..., 2], action[..., 3])]), action[..., 4] > 0
