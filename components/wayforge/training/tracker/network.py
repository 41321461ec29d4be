"""A perceptron that treats left and right alike, so that all that one leg learns, the other has learned too."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from wayforge.contracts.errors import InputError
from wayforge.robots.g1.features import Mirror
from wayforge.training.session import has_bf16

_LIMIT = 10.0  # standard deviations at which an input is clipped


class Symmetric(nn.Module):
    """Mirroring its input mirrors its output, exactly. Half of each layer is the mirror image of the other half."""

    order: torch.Tensor
    signs: torch.Tensor
    reflection: torch.Tensor
    centre: torch.Tensor
    spread: torch.Tensor

    def __init__(self, inputs: Mirror, widths: tuple[int, ...], outputs: Mirror, scale: float) -> None:
        super().__init__()
        sizes = len(inputs[0]), *widths, 2 * len(outputs[0])
        self.halves = nn.ModuleList(nn.Linear(before, after // 2) for before, after in pairwise(sizes))
        self.scale = scale
        self.register_buffer("order", torch.tensor(inputs[0]))
        self.register_buffer("signs", torch.tensor(inputs[1]).float())
        self.register_buffer("reflection", torch.tensor(np.eye(len(outputs[0]))[outputs[0]] * outputs[1]).float())
        self.register_buffer("centre", torch.zeros(sizes[0]))
        self.register_buffer("spread", torch.ones(sizes[0]))
        for parameter in self.halves[-1].parameters():
            nn.init.zeros_(parameter)

    def calibrate(self, inputs: torch.Tensor) -> None:
        """Standardise by these inputs and their mirror images."""
        both = torch.cat([inputs, inputs[:, self.order] * self.signs])
        self.centre, self.spread = both.mean(0), both.std(0).clamp(min=2e-3)

    def layers(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """The weights and biases of the plain perceptron that this is."""
        layers = []
        for depth, half in enumerate(self.halves):
            own, bias = half.get_parameter("weight"), half.get_parameter("bias")
            twin = own.roll(own.shape[1] // 2, 1) if depth else own.index_select(1, self.order) * self.signs
            if half is self.halves[-1]:
                layers.append(
                    (self.scale * (own + self.reflection @ twin), self.scale * (bias + self.reflection @ bias))
                )
            else:
                layers.append((torch.cat([own, twin]), bias.repeat(2)))
        return layers

    def standardise(self, inputs: torch.Tensor) -> torch.Tensor:
        standard = ((inputs - self.centre) / self.spread).clamp_(-_LIMIT, _LIMIT)
        return standard.bfloat16() if has_bf16("cpu") else standard

    def forward(self, standard: torch.Tensor, layers: list | None = None) -> torch.Tensor:
        """Takes standardised inputs, and computes in their precision. Pass `layers` to save rebuilding them."""
        *hidden, last = layers or self.layers()
        for weight, bias in hidden:
            standard = nn.functional.silu(nn.functional.linear(standard, weight.to(standard), bias.to(standard)))
        return nn.functional.linear(standard.float(), *last)

    def optimisers(self, rate: float) -> list[torch.optim.Optimizer]:
        """Muon for the hidden layers' weights, and Adam for the rest."""
        inner = [half.get_parameter("weight") for half in self.halves][:-1]
        rest = [parameter for parameter in self.parameters() if all(parameter is not weight for weight in inner)]
        return [
            torch.optim.Muon(inner, rate, weight_decay=0.01, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam(rest, rate, (0.9, 0.99), fused=True),
        ]

    @torch.no_grad()
    def take_from(self, path: str) -> None:
        """The inverse of `export`."""
        stored = {one.name: torch.tensor(numpy_helper.to_array(one)) for one in onnx.load(path).graph.initializer}
        widths = [len(tensor) for name, tensor in stored.items() if name.startswith("bias")]
        if widths != [len(bias) for _, bias in self.layers()]:
            raise InputError(f"{path} has layers of {widths[:-1]} units. Set tracker.widths to those.")
        self.centre, self.spread = stored["centre"], stored["spread"]
        for depth, half in enumerate(self.halves):
            for name, own in half.named_parameters():
                own.copy_(stored[f"{name}{depth}"][: len(own)] / (2 * self.scale if half is self.halves[-1] else 1))

    def export(self, path: Path, metadata: dict[str, str], card: str) -> None:
        """As ONNX, from raw `features` [batch, inputs] to `actions` [batch, outputs]."""
        layers = self.layers()
        tensors = {
            "centre": self.centre,
            "spread": self.spread,
            "low": torch.tensor(-_LIMIT),
            "high": torch.tensor(_LIMIT),
        }
        nodes = [
            helper.make_node("Sub", ["features", "centre"], ["centred"]),
            helper.make_node("Div", ["centred", "spread"], ["scaled"]),
            helper.make_node("Clip", ["scaled", "low", "high"], ["units0"]),
        ]
        for depth, (weight, bias) in enumerate(layers):
            tensors |= {f"weight{depth}": weight, f"bias{depth}": bias}
            total = "actions" if depth == len(layers) - 1 else f"total{depth}"
            nodes.append(
                helper.make_node("Gemm", [f"units{depth}", f"weight{depth}", f"bias{depth}"], [total], transB=1)
            )
            if total != "actions":
                nodes.append(helper.make_node("Sigmoid", [total], [f"gate{depth}"]))
                nodes.append(helper.make_node("Mul", [total, f"gate{depth}"], [f"units{depth + 1}"]))
        ports = [
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", size])]
            for name, size in (("features", len(self.order)), ("actions", len(self.reflection)))
        ]
        weights = [numpy_helper.from_array(tensor.detach().numpy(), name) for name, tensor in tensors.items()]
        graph = helper.make_graph(nodes, "tracker", ports[0], ports[1], weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8, doc_string=card)
        helper.set_model_props(model, metadata)
        onnx.save(model, path)


def descend(loss: torch.Tensor, optimisers: list[torch.optim.Optimizer], rate: float) -> None:
    loss.backward()
    nn.utils.clip_grad_norm_([parameter for one in optimisers for parameter in one.param_groups[0]["params"]], 1.0)
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
        optimiser.zero_grad()
