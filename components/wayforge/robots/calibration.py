"""Reads a lens from ROS's camera_info, as a file or a message, or from what OpenCV's FileStorage wrote."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml
from pydantic import ValidationError

from wayforge.contracts.errors import InputError
from wayforge.robots.lens import Lens
from wayforge.settings import explain

_NAMES = {
    "width": ("imagewidth", "width"),
    "height": ("imageheight", "height"),
    "matrix": ("cameramatrix", "k", "mtx"),
    "distortion": ("distortioncoefficients", "distcoeffs", "distcoeff", "d", "dist"),
    "projection": ("projectionmatrix", "p"),
}


def read_calibration(path: Path, rectified: bool = False) -> Lens:
    try:
        text = path.read_text("utf-8-sig")
        if text.lstrip().startswith("<"):
            fields: Any = {
                node.tag: (node.findtext("data") or node.text or "").split() for node in ElementTree.XML(text)
            }
        else:
            # OpenCV's first line is not valid YAML, and `ros2 topic echo` ends each message with a new document.
            fields = next(yaml.load_all(text.replace("%YAML:", "#"), yaml.BaseLoader), None)
        return lens_of(fields if isinstance(fields, dict) else {}, rectified)
    except (OSError, ValueError, yaml.YAMLError, ElementTree.ParseError, InputError) as error:
        raise InputError(f"cannot read the calibration {path}: {error}") from error


def lens_of(fields: Mapping[str, Any], rectified: bool = False) -> Lens:
    """With `rectified`, the lens of the pictures that image_proc makes from the camera's own."""
    fields = {name.lower().replace("_", ""): value for name, value in fields.items()}
    found = {
        part: next((_numbers(fields[name]) for name in names if name in fields), None) for part, names in _NAMES.items()
    }
    if missing := [part for part in ("width", "height", "matrix") if found[part] is None]:
        raise InputError(f"it has no {' or '.join(missing)}. Give image_width, image_height and camera_matrix.")
    width, height, matrix, distortion, projection = (np.zeros(0) if own is None else own for own in found.values())
    if matrix.size != 9 or not matrix[0]:
        raise InputError("its camera matrix is empty, so the camera was never calibrated. Calibrate it.")
    model = str(fields.get("distortionmodel") or "plumb_bob").replace("fisheye", "equidistant")
    if _numbers(fields.get("fisheyemodel", 0)).any():
        model = "equidistant"
    elif len(distortion) == 4 and distortion.any() and not {"distortionmodel", "fisheyemodel"} & fields.keys():
        raise InputError("four coefficients fit two models. Add `distortion_model: plumb_bob`, or `equidistant`.")
    if rectified and projection.size == 12 and projection[0]:
        matrix = projection.reshape(3, 4)[:, :3].ravel()
    if rectified or (not distortion.any() and model != "equidistant"):
        model, distortion = "plumb_bob", distortion[:0]
    elif model == "equidistant" and not distortion[4:].any():
        distortion = distortion[:4]  # RealSense pads them to five
    numbers = dict(zip(("fx", "cx", "fy", "cy"), matrix[[0, 2, 4, 5]], strict=True))
    try:
        return Lens.model_validate(
            numbers
            | {"width": width.item(), "height": height.item(), "model": model, "distortion": distortion.tolist()}
        )
    except ValidationError as error:
        raise InputError(explain(error)) from error


def _numbers(value: Any) -> np.ndarray:
    return np.array(value.get("data", []) if isinstance(value, dict) else value, float).ravel()
