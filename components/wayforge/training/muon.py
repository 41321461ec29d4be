"""Muon (Jordan et al. 2024), for models that are trained from nothing.

Torch's own takes no convolutions, and works in bfloat16, which is 15 times slower on a CPU that lacks it.
"""

from typing import Any

import torch
from torch import nn

_MOMENTUM, _ROUNDS = 0.95, 5
_QUINTIC = 3.4445, -4.7750, 2.0315
_ADAMS_RMS = 0.2  # updates are scaled to it, so that one learning rate serves both


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """With every singular value brought near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix, (linear, cubic, quintic) = matrix / (matrix.norm() + 1e-7), _QUINTIC
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class MuonAndAdam(torch.optim.Optimizer):
    """Muon for the weights of the `kinds` of layer, unless they are heads, and AdamW for all else."""

    def __init__(self, module: nn.Module, rate: float, decay: float, kinds: tuple[type, ...]) -> None:
        layers: Any = (own for name, own in module.named_modules() if isinstance(own, kinds) and "head" not in name)
        matrices = dict.fromkeys(layer.weight for layer in layers)
        rest = [parameter for parameter in module.parameters() if parameter not in matrices]
        self._adam = torch.optim.AdamW(rest, rate, (0.9, 0.98), weight_decay=decay, foreach=True)
        super().__init__([{"params": list(matrices), "lr": rate, "weight_decay": decay}, *self._adam.param_groups], {})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        own, *self._adam.param_groups = self.param_groups
        self._adam.state = self.state  # one state, so that a checkpoint holds it all
        self._adam.step()
        for weight in own["params"]:
            if weight.grad is not None:
                mean = self.state[weight].setdefault("momentum_buffer", torch.zeros_like(weight))
                ahead = weight.grad.lerp(mean.lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM).flatten(1)
                update = orthogonalised(ahead).reshape(weight.shape) * _ADAMS_RMS * max(ahead.shape) ** 0.5
                weight.mul_(1 - own["lr"] * own["weight_decay"]).sub_(update, alpha=own["lr"])
