"""A tracker's ONNX file, opened once in a process."""

from functools import cache
from pathlib import Path
from typing import Any

from wayforge.contracts.errors import InputError
from wayforge.models.onnx_session import open_session


@cache
def open_network(path: str) -> Any:
    if not Path(path).is_file():
        raise InputError(f"there is no file {path} for the tracker. Check the path.")
    try:
        return open_session(path)
    except Exception as error:  # its errors share no other base
        raise InputError(f"the tracker {path} is not a whole ONNX model ({error!s:.200}). Copy it again.") from error
