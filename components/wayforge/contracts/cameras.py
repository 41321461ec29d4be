"""Pinhole cameras on a robot, and pixel goals in their images.

A pixel goal is three numbers (view, u, v): the camera's index, and the position from the image's top left as a share
of its width and height. View `UNSEEN` means that no camera shows the point; u then holds its bearing, from 0 at -pi to
1 at pi. A row of NaN means that there is no pixel goal.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import bearing
from wayforge.contracts.robot import Body

UNSEEN = -1
FARTHEST = 8.0  # m; stands for the ground distance of a pixel at or above the horizon
RANGE_COLUMNS, RANGE_LIMIT = 24, 8.0  # free distance is labelled in this many strips an image, up to this many metres


@dataclass(frozen=True)
class Camera:
    """One ideal camera. Angles are in radians; pitch is positive downwards."""

    __pydantic_config__ = {"extra": "forbid", "allow_inf_nan": False}

    name: str
    yaw: float = 0.0
    pitch: float = 0.0
    elevation: float = 0.65
    fov: float = 1.92
    """Horizontal field of view."""
    centre_row: float = 0.1875
    """The principal point as a share of the height: 0.5 for a whole image, less for one with its top cropped."""
    forward: float = 0.0
    left: float = 0.0
    """From the robot's vertical axis."""

    def __post_init__(self) -> None:
        if not (self.name.isascii() and self.name.isidentifier()):
            raise ValueError(f"camera name {self.name!r} must consist of letters, digits and underscores")
        if not 0.1 < self.fov < 3.0 or abs(self.yaw) > 2 * np.pi or abs(self.pitch) >= np.pi / 2:
            raise ValueError(f"camera {self.name}: fov (0.1 to 3.0), yaw and pitch are in radians")
        if self.elevation <= 0 or not 0 <= self.centre_row <= 1:
            raise ValueError(f"camera {self.name}: elevation must be positive, and centre_row from 0 to 1")


@dataclass(frozen=True)
class Rig:
    """One to three cameras of one image size."""

    __pydantic_config__ = {"extra": "forbid"}

    cameras: tuple[Camera, ...] = (Camera("left", 1.5708), Camera("front"), Camera("right", -1.5708))
    width: int = 96
    height: int = 64

    def __post_init__(self) -> None:
        if not 1 <= len(self.cameras) <= 3 or len(set(self.names)) < len(self.cameras):
            raise ValueError("a rig has one to three cameras, each with its own name")
        if not (16 <= self.width <= 4096 and 16 <= self.height <= 4096):
            raise ValueError("image width and height must be from 16 to 4096 pixels")

    @classmethod
    def from_dict(cls, fields: dict) -> "Rig":
        return cls(tuple(Camera(**camera) for camera in fields["cameras"]), fields["width"], fields["height"])

    @property
    def names(self) -> list[str]:
        return [camera.name for camera in self.cameras]

    @cached_property
    def front(self) -> int:
        """The camera that looks most nearly ahead."""
        return int(np.argmax(np.cos(self.mounts[:, 0])))

    @cached_property
    def mounts(self) -> np.ndarray:
        """[V, 3]: yaw, pitch and elevation as designed. Methods take `mounts` for a rig as it was really built."""
        return np.array([(camera.yaw, camera.pitch, camera.elevation) for camera in self.cameras])

    @cached_property
    def offsets(self) -> np.ndarray:
        """[V, 2]: where each camera is in the body frame."""
        return np.array([(camera.forward, camera.left) for camera in self.cameras], float)

    @cached_property
    def intrinsics(self) -> np.ndarray:
        """[V, 3]: focal length, cx and cy in pixels. The first pixel's centre is at (0.5, 0.5)."""
        half = self.width / 2
        return np.array([(half / np.tan(c.fov / 2), half, c.centre_row * self.height) for c in self.cameras])

    @cached_property
    def mirror(self) -> np.ndarray | None:
        """For each camera, the one that takes its place in a mirrored world; None if the rig is not symmetric."""
        optics = np.hstack([self.mounts, self.intrinsics, self.offsets])
        twins = np.isclose(optics[:, None] * [-1, 1, 1, 1, 1, 1, 1, -1], optics[None]).all(-1)
        return twins.argmax(1) if twins.any(1).all() else None

    def check(self, images: np.ndarray) -> None:
        """Refuse one robot's views if these cameras cannot have taken them."""
        expected = (len(self.cameras), self.height, self.width, 3)
        if images.shape != expected or images.dtype != np.uint8:
            raise InputError(
                f"this checkpoint needs uint8 images of shape {expected} from cameras {self.names}, and got "
                f"{images.dtype} {images.shape}. Send those, or train with your own `rig`."
            )

    def check_on(self, body: Body) -> None:
        """A camera outside the body would see through the walls that it passes."""
        for camera in self.cameras:
            if camera.elevation > body.height:
                raise ValueError(f"camera {camera.name} is above the robot. Lower its elevation, or raise body.height")
            if np.hypot(camera.forward, camera.left) > body.radius:
                raise ValueError(f"camera {camera.name} is outside the robot's footprint. Raise body.radius")

    def rays(self, pixels: np.ndarray, mounts: np.ndarray | None = None) -> np.ndarray:
        """Body-frame directions [N, 3] through pixels [N, 3], of unit depth. `mounts` is [N, 3]: each pixel's own."""
        view = pixels[:, 0].astype(int)
        focal, cx, cy = self.intrinsics[view].T
        optical = [
            (pixels[:, 1] * self.width - cx) / focal,
            (pixels[:, 2] * self.height - cy) / focal,
            np.ones_like(cx),
        ]
        return np.einsum("nij,jn->ni", optical_axes(self.mounts[view] if mounts is None else mounts), optical)

    def ground_points(self, pixels: np.ndarray) -> np.ndarray:
        """Where pixel goals [N, 3] meet level ground, [N, 2] in the body frame. An unseen one lies 1 m away."""
        known = np.nan_to_num(pixels)
        rays = self.rays(known)
        drop = self.mounts[known[:, 0].astype(int), 2]
        run = np.hypot(rays[:, 0], rays[:, 1])
        points = rays[:, :2] * (drop / np.maximum(-rays[:, 2], drop * run / FARTHEST))[:, None]
        points += self.offsets[known[:, 0].astype(int)]
        angle = (2 * pixels[:, 1] - 1) * np.pi
        return np.where(pixels[:, :1] >= 0, points, np.column_stack([np.cos(angle), np.sin(angle)]))

    def pixels_of(self, points: np.ndarray, mounts: np.ndarray | None = None) -> np.ndarray:
        """Pixel goals [N, 3] for body-frame ground points [N, 2], each in the view that shows it most centrally.

        `mounts` is [V, 3].
        """
        mounts = self.mounts if mounts is None else mounts
        axes = optical_axes(mounts)
        optical = np.einsum("nvi,vij->jnv", points[:, None] - self.offsets, axes[:, :2])
        optical -= (mounts[:, 2:] * axes[:, 2]).T[:, None]
        focal, cx, cy = self.intrinsics.T
        depth = np.maximum(optical[2], 1e-9)
        u, v = (focal * optical[0] / depth + cx) / self.width, (focal * optical[1] / depth + cy) / self.height
        off_centre = np.where((optical[2] > 0) & (v >= 0) & (v < 1), np.abs(u - 0.5), np.inf)
        best = np.arange(len(points)), off_centre.argmin(1)
        unseen = np.column_stack([np.full(len(points), UNSEEN), bearing(points) / (2 * np.pi) + 0.5, 0 * points[:, 0]])
        return np.where(off_centre[best][:, None] < 0.5, np.column_stack([best[1], u[best], v[best]]), unseen)

    def column_bearings(self, columns: int) -> np.ndarray:
        """[V, columns]: the bearing of the middle of each vertical strip of each image, taken at the horizon."""
        across = ((np.arange(columns) + 0.5) / columns - 0.5) * self.width
        return self.mounts[:, :1] - np.arctan(across * np.cos(self.mounts[:, 1:2]) / self.intrinsics[:, :1])


def optical_axes(mounts: np.ndarray) -> np.ndarray:
    """[..., 3, 3]: as columns, the right, down and forward axes of cameras with yaw and pitch `mounts[..., :2]`."""
    cos_yaw, sin_yaw = np.cos(mounts[..., 0]), np.sin(mounts[..., 0])
    cos_pitch, sin_pitch = np.cos(mounts[..., 1]), np.sin(mounts[..., 1])
    axes = np.zeros((*mounts.shape[:-1], 3, 3))
    axes[..., 0, 0], axes[..., 1, 0] = sin_yaw, -cos_yaw
    axes[..., 0, 1], axes[..., 1, 1], axes[..., 2, 1] = -sin_pitch * cos_yaw, -sin_pitch * sin_yaw, -cos_pitch
    axes[..., 0, 2], axes[..., 1, 2], axes[..., 2, 2] = cos_pitch * cos_yaw, cos_pitch * sin_yaw, -sin_pitch
    return axes
