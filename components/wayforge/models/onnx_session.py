"""ONNX Runtime, with its telemetry off."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

CPU = ("CPUExecutionProvider",)


def onnx_runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is on by default, and read on import
    import onnxruntime

    return onnxruntime


def open_session(
    path: str | Path, providers: Sequence[Any] = CPU, threads: int = 1, sizes: Mapping[str, int] = {}
) -> Any:
    """`sizes` fixes axes by name, which lets it fold the arithmetic on shapes."""
    options = onnx_runtime().SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = threads, 1, 3
    for axis, size in sizes.items():
        options.add_free_dimension_override_by_name(axis, size)
    return onnx_runtime().InferenceSession(str(path), options, list(providers))
