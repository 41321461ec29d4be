"""A tracker's ONNX file, opened once in a process."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from wayforge.contracts.errors import InputError


@cache
def open_network(path: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is on by default, and read on import
    import onnxruntime

    if not Path(path).is_file():
        raise InputError(f"there is no file {path} for the tracker. Check the path.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no other base
        raise InputError(f"the tracker {path} is not a whole ONNX model ({error!s:.200}). Copy it again.") from error
