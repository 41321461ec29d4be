"""Makes a trained policy fast, and checks that it still computes the same."""

import platform
import warnings
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wayforge.contracts.errors import InputError
from wayforge.contracts.motion import FRAME, MotionObservation
from wayforge.contracts.policy import EpisodeState, Observation, Policy
from wayforge.models.graphs import Arrays, Engine, cuda_engine, onnx_engine
from wayforge.models.onnx_session import open_session

Call = tuple[Arrays, list[np.ndarray]]
"""A graph's inputs and outputs."""
_FRAMES = 1024  # whose features are remembered: enough for a hundred robots
_TOLERANCE, _SMALL = 1e-3, 2**22  # of an output's size; bytes


def rehearse(policy: Any, robots: int, steps: int = 2) -> dict[str, list[Call]]:
    """Drive made-up robots, and return each graph's calls."""
    calls, engines = defaultdict[str, list[Call]](list), {name: graph.engine for name, graph in policy.graphs.items()}

    def recorded(name: str) -> Engine:
        def run(arrays: Arrays) -> list[np.ndarray]:
            calls[name].append((arrays, engines[name](arrays)))
            return calls[name][-1][1]

        return run

    try:
        for name, graph in policy.graphs.items():
            graph.engine = recorded(name)
        states, rng = [EpisodeState(seed) for seed in range(robots)], np.random.default_rng(robots)
        for step in range(steps):
            seen = [made_up(policy, step, rng) for _ in states]
            if isinstance(policy, Policy):
                for state, decision in zip(states, policy.reason(seen, states), strict=True):
                    state.remember(decision)  # type: ignore[arg-type]
            policy.act(seen, states)
    finally:
        for name, graph in policy.graphs.items():
            graph.engine = engines[name]
    return calls


def made_up(policy: Any, time: float, rng: np.random.Generator) -> Any:
    """An observation of the right kind and size, with blocks of colour for views."""
    rig = policy.rig
    blocks = rng.integers(256, size=(len(rig.cameras), rig.height // 8 + 1, rig.width // 8 + 1, 3), dtype=np.uint8)
    images = blocks.repeat(8, 1).repeat(8, 2)[:, : rig.height, : rig.width].copy()
    if isinstance(policy, Policy):
        return Observation(time, images, rng.normal(0, 0.5, 3), rng.normal(0, 4, 2))
    frame = np.concatenate([[0.3 * time, 0, 0.75, 1, 0, 0, 0], rng.normal(0, 0.1, FRAME - 7)])
    instruction = "Turn left and walk about 3 metres. " * rng.integers(1, 4)
    return MotionObservation(time, images, frame, instruction, frame[None].repeat(1 + 3 * rng.integers(4), 0))


def disagreement(engine: Engine, calls: list[Call]) -> float:
    """The largest error in any output, as a share of that output's size. It is infinite for NaN."""
    errors = [
        np.abs(ours - theirs).max() / max(np.abs(theirs).max(), 1) if ours.shape == theirs.shape else np.inf
        for inputs, outputs in calls
        for ours, theirs in zip(engine(inputs), outputs, strict=True)
    ]
    return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max())


def export_graphs(policy: Any, folder: Path, names: Collection[str] | None = None) -> dict[str, list[Call]]:
    """Write the portable graphs of a policy on the CPU as `<name>.onnx`. Returns torch's calls, for one robot."""
    policy.sight.capacity = _FRAMES
    examples, alone, crowd = rehearse(policy, 2), rehearse(policy, 1, 4), rehearse(policy, 3)
    chosen = [name for name, graph in policy.graphs.items() if graph.portable and (names is None or name in names)]
    folder.mkdir(parents=True, exist_ok=True)
    for name in chosen:
        policy.graphs[name].export(examples[name][-1][0], folder / f"{name}.onnx")
        error = disagreement(onnx_engine(open_session(folder / f"{name}.onnx")), alone[name] + crowd[name])
        if error > _TOLERANCE:
            raise InputError(f"the `{name}` network differs by {error:.2g} in ONNX. Use the torch of constraints.txt.")
    return {name: alone[name] for name in chosen}


def accelerate(policy: Any, exported: Path | None, halved: bool | None = None) -> Any:
    """The same policy, for inference alone: with CUDA graphs on a GPU, and else with the files of `export_graphs`.

    A pretrained backbone runs in bfloat16 if `halved`, which by default it is on a GPU.
    """
    policy.sight.capacity, backbone = _FRAMES, policy.sight.backbone
    on_gpu = policy.sight.graph.device.type == "cuda"
    halved = on_gpu if halved is None else halved
    for layer in () if backbone.is_tiny else backbone.model.modules():
        if isinstance(layer, torch.nn.Linear) and halved:
            layer.bfloat16()  # once, where autocast would at every call
        elif isinstance(layer, torch.nn.Linear) and not on_gpu and platform.machine() == "x86_64":
            _pack(layer)
    for name, graph in policy.graphs.items():
        graph.halved = halved and not graph.portable
        if exported and not on_gpu and (exported / f"{name}.onnx").exists():
            graph.engine = _on_the_cpu(exported / f"{name}.onnx")
    for name, calls in rehearse(policy, 1).items():
        if on_gpu:
            _capture(name, policy.graphs[name], calls)
    return policy


def _pack(layer: Any) -> None:
    """Float32 products by oneDNN, from a second copy of the weights. On AMD's CPUs, torch's own take twice as long."""
    weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), None)
    layer.forward = lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, weight, layer.bias, "none", [], "")


def _on_the_cpu(file: Path) -> Engine:
    """A small network gets a second session for a batch of one, where working out shapes is a good part of a pass."""
    session = open_session(file, threads=torch.get_num_threads())
    many, sizes = onnx_engine(session), {port.shape[0]: 1 for port in session.get_inputs()}
    if file.stat().st_size > _SMALL:
        return many
    one = onnx_engine(open_session(file, threads=torch.get_num_threads(), sizes=sizes))
    return lambda arrays: (one if all(len(array) == 1 for array in arrays.values()) else many)(arrays)


def _capture(name: str, graph: Any, calls: list[Call]) -> None:
    """A pass that asks the host for a value cannot be captured, and many vision towers do."""
    try:
        engine = cuda_engine(graph)
        if (error := disagreement(engine, calls)) > 20 * _TOLERANCE:
            raise RuntimeError(f"its results differ by {error:.2g}")
    except RuntimeError as reason:
        warnings.warn(f"`{name}` runs without a CUDA graph: {reason!s:.200}", stacklevel=1)
    else:
        graph.engine = engine
