"""Inference as passes from arrays to arrays, which torch, ONNX Runtime or a CUDA graph can run."""

import warnings
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

Arrays = dict[str, np.ndarray]
Engine = Callable[[Arrays], list[np.ndarray]]
_SHAPES = 24  # CUDA graphs kept for one pass


class Graph:
    """`function` takes tensors by name, reads only `network`'s weights, and returns a tuple of tensors.

    It is `portable` if it can be written as ONNX. The first axis of each input may vary, and the second of `ragged`.
    """

    def __init__(
        self, network: nn.Module, function: Callable[..., tuple], portable: bool, ragged: tuple[str, ...] = ()
    ) -> None:
        self.network, self.function, self.portable, self.ragged = network, function, portable, ragged
        self.engine: Engine = self.eager
        self.halved = False
        """Whether torch runs it in bfloat16."""

    def __call__(self, **inputs: Any) -> list[np.ndarray]:
        return self.engine({name: np.asarray(value) for name, value in inputs.items()})

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @torch.inference_mode()
    def on_tensors(self, tensors: dict[str, torch.Tensor]) -> tuple[torch.Tensor, ...]:
        with torch.autocast(self.device.type, torch.bfloat16, self.halved, cache_enabled=False):
            return self.function(**tensors)

    def eager(self, arrays: Arrays) -> list[np.ndarray]:
        outputs = self.on_tensors({name: torch.from_numpy(array).to(self.device) for name, array in arrays.items()})
        return [output.cpu().numpy() for output in outputs]

    def export(self, example: Arrays, path: Path) -> None:
        axes = {name: {axis: f"{name}_{axis}" for axis in range(1 + (name in self.ragged))} for name in example}
        traced, tensors = _Positional(self, list(example)).eval(), tuple(map(torch.from_numpy, example.values()))
        with warnings.catch_warnings(action="ignore"), torch.enable_grad():  # or attention takes a fused path
            # Tracing takes about a second. Callers check the result on other shapes.
            torch.onnx.export(
                traced, tensors, path, input_names=list(example), dynamic_axes=axes, opset_version=18, dynamo=False
            )


class _Positional(nn.Module):
    def __init__(self, graph: Graph, names: list[str]) -> None:
        super().__init__()
        self.network, self._function, self._names = graph.network, graph.function, names

    def forward(self, *tensors: torch.Tensor) -> tuple:
        return self._function(**dict(zip(self._names, tensors, strict=True)))


def onnx_engine(session: Any) -> Engine:
    names = [port.name for port in session.get_inputs()]  # the exporter drops those that are not read
    return lambda arrays: session.run(None, {name: arrays[name] for name in names})


def cuda_engine(graph: Graph) -> Engine:
    """Captures the pass once for each shape. Its key-value cache is then static too, since it is made inside."""
    pool = torch.cuda.graph_pool_handle()  # shared: replays never overlap, and each is copied out at once

    @lru_cache(_SHAPES)
    def capture(shapes: tuple) -> tuple:
        inputs = {name: torch.from_numpy(array).to(graph.device) for name, array in latest.items()}
        graph.on_tensors(inputs)  # libraries choose their kernels on the first call
        captured = torch.cuda.CUDAGraph()
        with torch.cuda.graph(captured, pool, capture_error_mode="thread_local"):
            outputs = graph.on_tensors(inputs)
        return captured, inputs, outputs

    def run(arrays: Arrays) -> list[np.ndarray]:
        latest.update(arrays)
        captured, inputs, outputs = capture(tuple(array.shape for array in arrays.values()))
        for name, array in arrays.items():
            inputs[name].copy_(torch.from_numpy(array))
        captured.replay()
        return [output.cpu().numpy() for output in outputs]

    latest: Arrays = {}
    return run
