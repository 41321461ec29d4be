"""A small convolutional front end that sees an image as upright strips. Both systems of the CPU presets share it.

Importing this module registers it with transformers, so it can be the vision tower of a stock LLaVA.
"""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPooling

from wayforge.contracts.cameras import RANGE_COLUMNS

TOKENS = 8  # an image, for a language model
FEATURES = 64, 128  # a strip, from the light and from the wide network


def _convolution(inputs: int, outputs: int, kernel: Any, stride: Any, padding: Any) -> nn.Sequential:
    # Hardswish, since ReLU's backward pass in bfloat16 takes four times as long on a CPU.
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm2d(outputs), nn.Hardswish()
    )


def pooled(maps: torch.Tensor, grid: tuple[int, int]) -> torch.Tensor:
    """Adaptive average pooling of [N, C, H, W]. ONNX has none, so an export gets it as two products."""
    if not torch.jit.is_tracing():
        return functional.adaptive_avg_pool2d(maps, grid)

    def means(size: int, cells: int) -> torch.Tensor:
        at, cell = np.arange(size), np.arange(cells)[:, None]
        inside = (at >= cell * size // cells) & (at * cells < (cell + 1) * size)
        return torch.tensor(inside / inside.sum(1, keepdims=True), dtype=maps.dtype)

    return means(int(maps.shape[2]), grid[0]) @ maps @ means(int(maps.shape[3]), grid[1]).T


def _in_context(strips: torch.Tensor, context: nn.Module) -> torch.Tensor:
    """[N, C, 1, W] -> [N, RANGE_COLUMNS, C]."""
    if strips.shape[-1] != RANGE_COLUMNS:
        strips = pooled(strips, (1, RANGE_COLUMNS))
    return (strips + context(strips))[:, :, 0].transpose(1, 2)


class ColumnNet(nn.Module):
    """Images [N, 3, H, W] of 0 to 255 -> features [N, RANGE_COLUMNS, `features`]."""

    def __init__(self, image_height: int, wide: bool = False) -> None:
        super().__init__()
        rows, self.features = -(-(image_height // 4) // (8 if wide else 4)), FEATURES[wide]
        deep, tall, reach = (96, 192, 2) if wide else (64, 128, 1)
        self.trunk = nn.Sequential(
            _convolution(3, 32, 4, 4, 0),
            _convolution(32, 48, 3, (2, 1 + wide), 1),
            _convolution(48, 48, 3, 1, 1),
            _convolution(48, deep, 3, (2, 1), 1),
            *([_convolution(deep, 128, 3, (2, 1), 1)] if wide else ()),
            _convolution(128 if wide else deep, tall, (rows, 1), 1, 0),
        )
        self.context = _convolution(tall, tall, (1, 1 + 2 * reach), 1, (0, reach))
        self.out = nn.Sequential(nn.Linear(tall, self.features), nn.LayerNorm(self.features))
        if not torch.distributed.is_initialized():  # DeepSpeed takes only contiguous weights
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        device = images.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else next(self.parameters()).dtype
        # Dividing by the mean brightness takes exposure out of the problem.
        brightness = images[:, :, ::8, ::8].to(torch.float32).mean((1, 2, 3), keepdim=True) + 10
        strips = self.trunk(
            images.to(dtype, memory_format=torch.channels_last, copy=True).div_(brightness.to(dtype)).sub_(1)
        )
        return self.out(_in_context(strips, self.context))


class SignNet(nn.Module):
    """As `ColumnNet`, for lettering above the horizon.

    It learns to read from a tenth of the views: it sees edges whichever side is dark, and pools in place of striding.
    """

    FEATURES = 64

    def __init__(self) -> None:
        super().__init__()
        self.edges, size = nn.Conv2d(1, 12, 4, 2, 1, bias=False), self.FEATURES
        self.trunk = nn.Sequential(
            _convolution(12, 24, 3, 1, 1),
            nn.MaxPool2d(2),
            _convolution(24, 48, 3, 1, 1),
            nn.MaxPool2d(2),
            _convolution(48, size, 3, 1, 1),
        )
        self.context, self.norm = _convolution(size, size, (1, 5), 1, (0, 2)), nn.LayerNorm(size)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        grey = (images[:, :, : images.shape[2] * 3 // 8].float().mean(1, keepdim=True) + 6).log()
        contrast = grey - functional.avg_pool2d(grey, 5, 1, 2, count_include_pad=False)
        edges = self.edges(contrast.to(self.edges.weight.dtype)).abs().contiguous(memory_format=torch.channels_last)
        return self.norm(_in_context(self.trunk(edges).amax(2, keepdim=True), self.context))


class ColumnConfig(PreTrainedConfig):
    model_type = "wayforge_columns"

    def __init__(self, image_height: int = 64, frozen: bool = False, wide: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.image_height, self.frozen, self.wide = image_height, frozen, wide
        self.hidden_size = (FEATURES[wide] + SignNet.FEATURES * wide) * RANGE_COLUMNS // TOKENS


class ColumnTower(PreTrainedModel):
    """`ColumnNet`, and if wide `SignNet` too, as a vision tower, with neighbouring strips joined into one token."""

    config_class = ColumnConfig
    main_input_name = "pixel_values"

    def __init__(self, config: ColumnConfig) -> None:
        super().__init__(config)
        self.net, self.signs = ColumnNet(config.image_height, config.wide), SignNet() if config.wide else None
        if config.wide:
            self.sign_probe: torch.Tensor
            self.register_buffer("sign_probe", torch.zeros(self.net.features + 1))  # weights, then a bias
        self.post_init()

    def forward(self, pixel_values: torch.Tensor, **_: Any) -> BaseModelOutputWithPooling:
        if self.config.frozen and self.training:
            self.eval()
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.config.frozen):
            strips = self.net(pixel_values)
            if self.signs:
                strips = torch.cat([strips, self._lettering(self.signs, pixel_values, strips)], -1)
        tokens = strips.reshape(-1, TOKENS, self.config.hidden_size)
        return BaseModelOutputWithPooling(last_hidden_state=tokens, hidden_states=(tokens,))

    def _lettering(self, signs: SignNet, images: torch.Tensor, strips: torch.Tensor) -> torch.Tensor:
        """Zero for views in which the probe finds no sign. Outside a graph, those are not read at all."""
        shown = (strips.float() @ self.sign_probe[:-1] + self.sign_probe[-1]).amax(1) >= 0
        if torch.jit.is_tracing() or images.is_cuda or torch.distributed.is_initialized():
            return signs(images) * shown[:, None, None]
        lettering = strips.new_zeros((*strips.shape[:2], SignNet.FEATURES))
        if shown.any():
            lettering[shown] = signs(images[shown]).to(lettering)
        return lettering


AutoConfig.register(ColumnConfig.model_type, ColumnConfig)
AutoModel.register(ColumnConfig, ColumnTower)
