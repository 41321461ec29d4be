"""An action expert (TANGO 3.3): an MM-DiT, trained by flow matching, that continues a committed prefix."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from wayforge.models.expert_config import ExpertConfig

_HEAD, _WAVES = 32, 16
_CARRY = 5.0  # frames over which the prefix's last one fades from the output


class Layout(NamedTuple):
    """A chunk is `horizon` frames of `numbers` each, and a token is `patch` frames."""

    horizon: int
    numbers: int
    patch: int = 1
    stiffness: float = 0.0
    """The weight of jerk against that of position. At 1, a sixth of the frame rate gets through."""

    def smoothers(self) -> torch.Tensor:
        """[prefixes, horizon, horizon]: each takes a chunk to the least jerky one near it that has the same prefix."""
        same = torch.eye(self.horizon, dtype=torch.float64)
        jerk, committed = same.diff(3, 0), same.cumsum(0) - same
        return (same + self.stiffness * (1 - committed)[..., None] * (jerk.T @ jerk)).inverse().float()


class _Stream(nn.Module):
    """One modality's own weights in a block."""

    def __init__(self, width: int, updated: bool = True) -> None:
        super().__init__()
        self.width = width
        self.modulation, self.qkv = nn.Linear(width, (6 if updated else 2) * width), nn.Linear(width, 3 * width)
        nn.init.zeros_(self.modulation.weight)
        nn.init.zeros_(self.modulation.bias)
        if updated:
            self.out = nn.Linear(width, width)
            self.mlp = nn.Sequential(nn.Linear(width, 3 * width), nn.SiLU(), nn.Linear(3 * width, width))

    def before(self, tokens: torch.Tensor, condition: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
        shift, scale, *rest = self.modulation(condition).split(self.width, -1)
        return self.qkv(_modulated(tokens, shift, scale)), rest

    def after(self, tokens: torch.Tensor, attended: torch.Tensor, modulation: list[torch.Tensor]) -> torch.Tensor:
        gate, shift, scale, mlp_gate = modulation
        tokens = torch.addcmul(tokens, 0.5 + gate, self.out(attended))
        return torch.addcmul(tokens, 0.5 + mlp_gate, self.mlp(_modulated(tokens, shift, scale)))


def _modulated(tokens: torch.Tensor, shift: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    return torch.addcmul(shift, functional.layer_norm(tokens, (int(tokens.shape[-1]),)), 1 + scale)


class _Block(nn.Module):
    """Both streams attend jointly. Nothing reads the context after the last block, so that one leaves it alone."""

    def __init__(self, width: int, last: bool) -> None:
        super().__init__()
        self.last, self.heads = last, width // _HEAD
        self.actions, self.context = _Stream(width), _Stream(width, not last)

    def forward(
        self, actions: torch.Tensor, context: torch.Tensor, condition: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        (own, for_actions), (other, for_context) = (
            self.actions.before(actions, condition),
            self.context.before(context, condition),
        )
        query, key, value = (
            torch.cat([own, other], 1).reshape(own.shape[0], -1, 3, self.heads, _HEAD).permute(2, 0, 3, 1, 4)
        )
        count = actions.shape[1]
        # In float32, since softmax's backward pass in bfloat16 is slow on a CPU.
        weights = (
            ((query[:, :, :count] if self.last else query) @ key.transpose(2, 3) * _HEAD**-0.5).float().softmax(-1)
        )
        attended = (weights.to(value) @ value).transpose(1, 2).flatten(2)
        if not self.last:
            context = self.context.after(context, attended[:, count:], for_context)
        return self.actions.after(actions, attended[:, :count], for_actions), context


class Expert(nn.Module):
    """Chunks are standardised targets [B, horizon, numbers]. Time runs from 0, which is noise, to 1."""

    smoothers: torch.Tensor

    def __init__(self, config: ExpertConfig, layout: Layout, context_width: int, body_features: int) -> None:
        super().__init__()
        self.config, self.layout, width, token = config, layout, config.width, layout.patch * layout.numbers
        self.read_context = nn.Sequential(nn.LayerNorm(context_width), nn.Linear(context_width, width))
        self.read_body, self.read_actions = nn.Linear(body_features, width), nn.Linear(token, width)
        self.places = nn.Parameter(0.5 * torch.randn(2, layout.horizon // layout.patch, width))
        """For each token, when it is predicted and when it is committed."""
        self.condition = nn.Sequential(nn.Linear(_WAVES + 2 + 2 * width, width), nn.SiLU())
        self.blocks = nn.ModuleList(_Block(width, last == config.layers - 1) for last in range(config.layers))
        self.write = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, token))
        self.register_buffer("smoothers", layout.smoothers(), persistent=False)

    def forward(
        self, noisy: torch.Tensor, time: torch.Tensor, context: torch.Tensor, body: torch.Tensor,
        known: torch.Tensor, prefix: torch.Tensor, halting: torch.Tensor,
    ) -> torch.Tensor:  # fmt: skip
        """The clean chunk, from which the velocity follows. A small network cannot carry the noise through instead.

        The first `prefix` [B] frames are taken from `known`, clean, whatever the time: that is training-time RTC.
        """
        horizon, numbers, patch, _ = self.layout
        since = (torch.arange(1, horizon + 1, device=noisy.device) - prefix[:, None])[..., None]
        # Scaling by the time keeps pure noise, which says nothing, from swamping the token's place.
        given = torch.where(since <= 0, known, noisy * time[:, None, None].sqrt())
        actions = self.read_actions(given.reshape(-1, horizon // patch, patch * numbers))
        actions = actions + torch.where(since[:, ::patch] <= 0, self.places[1], self.places[0]).to(actions)
        context = torch.cat([self.read_context(context), self.read_body(body)[:, None]], 1)
        waves = (time[:, None].sqrt() * torch.arange(_WAVES, device=time.device)).cos()
        flags = torch.stack([halting.float(), prefix / patch], 1)
        condition = self.condition(torch.cat([waves, flags, context[:, :-1].mean(1), context[:, -1]], 1))[:, None]
        for block in self.blocks:
            actions, context = block(actions, context, condition)
        last = (known * (since == 0)).sum(1, keepdim=True)
        with torch.autocast(actions.device.type, enabled=False):
            chunk = self.write(actions.float()).view(known.shape) + last * (-since / _CARRY).exp()
            # Each token errs by itself, which would make the joints jump between tokens.
            return self.smoothers[prefix] @ torch.where(since <= 0, known, chunk)

    def loss(self, chunk: torch.Tensor, weights: torch.Tensor, **given: torch.Tensor) -> torch.Tensor:
        """L_FM, the velocity's squared error, with `weights` [B, numbers].

        A chunk has so many numbers that a little of it gives it away, so most times are drawn near the noise.
        """
        time = torch.rand(len(chunk), device=chunk.device) ** 3
        noisy = torch.lerp(torch.randn_like(chunk), chunk, time[:, None, None])
        errors = (self(noisy, time, known=chunk, **given) - chunk) / (1 - time).clamp(min=0.5)[:, None, None]
        return (errors.square() * weights[:, None]).mean()

    def sample(self, noise: torch.Tensor, **given: torch.Tensor) -> torch.Tensor:
        times, chunk = (
            torch.linspace(0, 1, self.config.steps + 1, device=noise.device) ** 2,
            noise * self.config.temperature,
        )
        for time, later in pairwise(times):
            chunk = torch.lerp(chunk, self(chunk, time.expand(chunk.shape[0]), **given), (later - time) / (1 - time))
        return chunk
