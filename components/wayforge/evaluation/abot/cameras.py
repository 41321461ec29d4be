"""The evaluator's three cameras, and their pictures redrawn as those of another rig."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from wayforge.contracts.cameras import Camera, Rig, optical_axes
from wayforge.contracts.errors import InputError

_FOCAL, ELEVATION = 252.075, 0.65  # pixels, m
_YAWS = {"left": np.pi / 2, "right": -np.pi / 2, "front": 0.0}  # in the order that a renderer must return them
RIG = Rig(
    tuple(Camera(name, yaw, 0, ELEVATION, 2 * math.atan(360 / _FOCAL), 0.5) for name, yaw in _YAWS.items()), 720, 640
)
# Shares of a view that the three must show. They miss the floor nearer than 0.51 m, which is 13% of the default rig's.
_ENOUGH, _USABLE = 0.85, 0.5
_SAME_PLACE = 0.05  # m


class Resampler:
    """Each ray of `rig` is read from the picture that shows it most centrally, so one view may span two of them.

    A ray that none shows takes the nearest edge's colour.
    """

    def __init__(self, rig: Rig) -> None:
        self._size = rig.width, rig.height
        self._sources = [_sources(Rig((camera,), *self._size)) for camera in rig.cameras]
        for camera in rig.cameras:
            if (away := math.hypot(camera.forward, camera.left, camera.elevation - ELEVATION)) > _SAME_PLACE:
                warnings.warn(
                    f"camera {camera.name} is {away:.2f} m from the evaluator's, which resampling cannot mend. "
                    f"The nearest is `extrinsic_height={camera.elevation:g}`.",
                    stacklevel=2,
                )

    def __call__(self, images: Mapping[str, Any]) -> np.ndarray:
        """[V, H, W, 3], from PIL images or arrays by name."""
        pictures = [np.asarray(images.get(name, ())) for name in RIG.names]
        if any(picture.shape != (RIG.height, RIG.width, 3) or picture.dtype != np.uint8 for picture in pictures):
            raise InputError(
                f"the evaluator must give {RIG.width} x {RIG.height} RGB images named {', '.join(RIG.names)}, and gave "
                f"shapes {[picture.shape for picture in pictures]}. Leave its camera's size as it is."
            )
        strip = np.hstack(pictures)
        detailed = (cv2.remap(strip, *sources, cv2.INTER_LINEAR) for sources in self._sources)
        return np.stack([cv2.resize(view, self._size, interpolation=cv2.INTER_AREA) for view in detailed])


def _sources(view: Rig) -> tuple[np.ndarray, np.ndarray]:
    """For a fine grid over a one-camera rig's view, the columns and rows of the three pictures laid side by side."""
    detail = min(math.ceil(_FOCAL / view.intrinsics[0, 0]), 4)
    u, v = np.meshgrid(*((np.arange(side * detail) + 0.5) / (side * detail) for side in (view.width, view.height)))
    rays, axes = view.rays(np.column_stack([0 * u.ravel(), u.ravel(), v.ravel()])), optical_axes(RIG.mounts)
    source = (rays @ axes[..., 2].T).argmax(1)
    optical = np.einsum("ni,nij->nj", rays, axes[source])
    pixels = _FOCAL * optical[:, :2] / optical[:, 2:].clip(1e-9) + RIG.intrinsics[0, 1:] - 0.5
    inside = pixels.clip(0, (RIG.width - 1, RIG.height - 1))
    shown = (np.abs(pixels - inside) <= 0.5).all(1).mean()
    lack = f"the evaluator's cameras show only {shown:.0%} of the view of camera {view.names[0]}"
    if shown < _USABLE:
        raise InputError(f"{lack}. Use a checkpoint with other cameras.")
    if shown < _ENOUGH:
        warnings.warn(f"{lack}. The rest repeats their edge.", stacklevel=2)
    columns, rows = (inside + source[:, None] * [RIG.width, 0]).T.astype(np.float32, order="C")
    return columns.reshape(u.shape), rows.reshape(u.shape)
