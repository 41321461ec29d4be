"""A real camera's optics, and its pictures redrawn as those of an ideal one."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from wayforge.contracts.cameras import Camera, Rig, optical_axes
from wayforge.contracts.errors import InputError
from wayforge.settings import Settings

_COVERED = 0.97  # the least share of an ideal view that the real camera must show
_HORIZON = 0.1875  # the share of a view that is kept above the horizon, if the lens allows


class Lens(Settings):
    """OpenCV's model, in which the first pixel's centre is at (0, 0)."""

    width: int = Field(ge=16, le=16384)
    height: int = Field(ge=16, le=16384)
    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float
    model: Literal["plumb_bob", "rational_polynomial", "equidistant"] = "plumb_bob"
    distortion: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _whole(self) -> "Lens":
        counts = (4,) if self.model == "equidistant" else (0, 4, 5, 8, 12, 14)
        if len(self.distortion) not in counts:
            raise ValueError(f"{self.model} has {' or '.join(map(str, counts))} distortion coefficients")
        return self

    @classmethod
    def of(cls, rig: Rig, view: int) -> "Lens":
        focal, cx, cy = rig.intrinsics[view]
        return cls(width=rig.width, height=rig.height, fx=focal, fy=focal, cx=cx - 0.5, cy=cy - 0.5)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def project(self, rays: np.ndarray) -> np.ndarray:
        """Pixels [N, 2] of directions [N, 3] (right, down, forward). NaN where the picture does not show one."""
        seen = np.hypot(rays[:, 0], rays[:, 1]) < self._reach() * rays[:, 2]
        pixels = self._distort(np.where(seen[:, None], rays, (0, 0, 1.0)))
        seen &= ((pixels > -0.51) & (pixels < (self.width - 0.49, self.height - 0.49))).all(1)
        return np.where(seen[:, None], pixels, np.nan)

    def _distort(self, rays: np.ndarray) -> np.ndarray:
        project = cv2.fisheye.projectPoints if self.model == "equidistant" else cv2.projectPoints
        return project(rays[:, None], np.zeros(3), np.zeros(3), self.matrix, np.array(self.distortion))[0][:, 0]  # type: ignore[operator]

    def _reach(self) -> float:
        """The tangent of the widest angle at which the model holds. Past it, a polynomial folds back."""
        tangents = np.tan(np.linspace(0, 1.5, 300))
        outward = np.diff(self._distort(np.column_stack([tangents, 0 * tangents, 1 + 0 * tangents]))[:, 0]) > 0
        return tangents[np.cumprod(outward).sum()]


def real_axes(yaw: float, pitch: float, roll: float) -> np.ndarray:
    """As columns, the right, down and forward axes of a camera. Positive roll lowers its right side."""
    cos, sin = math.cos(roll), math.sin(roll)
    return optical_axes(np.array([yaw, pitch])) @ [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]


def _sources(lens: Lens, axes: np.ndarray, view: Rig, columns: int, rows: int) -> np.ndarray:
    """[rows, columns, 2]: where in the real picture each point of a grid over a one-camera rig's view lies."""
    u, v = np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows)
    return lens.project(view.rays(np.column_stack([0 * u.ravel(), u.ravel(), v.ravel()])) @ axes).reshape(rows, -1, 2)


def widest_view(lens: Lens, roll: float, camera: Camera, width: int, height: int) -> Camera:
    """`camera` with the widest `fov`, up to its own, that the lens fills. Ceiling is cropped before floor is."""
    axes, rows = real_axes(camera.yaw, camera.pitch, roll), np.arange(3, 14) / 16
    for fov in np.arange(camera.fov, 0.2, -0.02).round(2):
        wanted = _HORIZON + width / 2 / math.tan(fov / 2) * math.tan(camera.pitch) / height
        for row in rows[np.argsort(np.abs(rows - wanted), kind="stable")]:
            view = replace(camera, fov=float(fov), centre_row=float(row))
            if np.isfinite(_sources(lens, axes, Rig((view,), width, height), 48, 32)).all():
                return view
    raise InputError(
        f"the lens of camera {camera.name} is under 12 degrees wide, or off centre. Check its calibration."
    )


class Rectifier:
    """Turns the pictures of a real camera with these `axes` into those of a one-camera rig at the same place."""

    def __init__(self, lens: Lens, axes: np.ndarray, view: Rig) -> None:
        self._lens, self._size, self._name = lens, (view.width, view.height), view.names[0]
        self._detail = min(math.ceil(lens.fx / view.intrinsics[0, 0]), 4, max(512 // view.width, 1))
        self._sources = _sources(lens, axes, view, view.width * self._detail, view.height * self._detail)
        if (covered := np.isfinite(self._sources).mean()) < _COVERED:
            raise InputError(
                f"camera {self._name} shows only {covered:.0%} of the view that is asked of it. Leave out its `fov` "
                "and `centre_row`, and fine-tune with `sft.new_cameras`."
            )
        self._map = lru_cache(2)(self._scaled)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """The picture may have been scaled since calibration, but not cropped."""
        if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8:
            raise InputError(
                f"camera {self._name} must give uint8 RGB images [H, W, 3], not {image.dtype} {image.shape}"
            )
        detailed = cv2.remap(image, *self._map(*image.shape[:2]), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(detailed, self._size, interpolation=cv2.INTER_AREA)

    def _scaled(self, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        scale = np.divide((width, height), (self._lens.width, self._lens.height))
        if abs(scale[0] / scale[1] - 1) > 0.01:
            raise InputError(
                f"camera {self._name} gives {width} x {height} images, and was calibrated at {self._lens.width} x "
                f"{self._lens.height}. Calibrate it in the mode that it runs in."
            )
        sources = np.nan_to_num((self._sources + 0.5) * scale - 0.5).astype(np.float32)
        return sources[..., 0].copy(), sources[..., 1].copy()
