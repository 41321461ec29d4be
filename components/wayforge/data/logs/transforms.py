"""Where TF says that a camera is on its robot."""

import math
import warnings
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from wayforge.contracts.errors import InputError
from wayforge.robots.lens import real_axes
from wayforge.robots.messages import placement_of

_OPTICAL = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # right, down and forward, in a frame that has x forward
_RIGID = 0.08  # m or rad


def link_of(transform: Any) -> tuple[str, str]:
    return transform.header.frame_id.lstrip("/"), transform.child_frame_id.lstrip("/")


class Tree:
    """Each link as it was first seen."""

    def __init__(self) -> None:
        self.parents, self._placements, self._moving = dict[str, str](), dict[str, np.ndarray](), set[str]()

    def add(self, message: Any) -> None:
        for transform in message.transforms:
            (parent, child), placement = link_of(transform), np.array(placement_of(transform.transform))
            if np.isfinite(placement).all():
                self.parents.setdefault(child, parent)
                first = self._placements.setdefault(child, placement)
                if math.dist(first[:3], placement[:3]) > _RIGID or abs(first[3:] @ placement[3:]) < math.cos(
                    _RIGID / 2
                ):
                    self._moving.add(child)

    def mount(self, camera: str, base: str, height: float) -> dict[str, float]:
        """`height` is the base's in its odometry, which is the best guess of it where there is no base_footprint."""
        rotation, place = self._between(base, camera)
        if floors := [frame for frame in self._chain(base) + list(self.parents) if frame.endswith("base_footprint")]:
            place[2] -= self._between(base, floors[0], rigid=False)[1][2]
        else:
            place[2] += height if 0 < height < 1.2 else 0
            warnings.warn(
                f"TF has no base_footprint, so {camera} is taken to be {place[2]:.2f} m above the floor. If it is "
                "not, correct `elevation` in robot.yaml and import again with --robot.",
                stacklevel=1,
            )
        if rotation[2, 2] > max(abs(rotation[2, 1]), 0.3):  # z is up: many drivers name the housing's frame
            rotation = rotation @ _OPTICAL
        yaw, pitch = math.atan2(rotation[1, 2], rotation[0, 2]), -math.asin(np.clip(rotation[2, 2], -1, 1))
        level = real_axes(yaw, pitch, 0).T @ rotation[:, 0]
        found = zip(("forward", "left", "elevation", "yaw", "pitch", "roll"), (*place, yaw, pitch, math.atan2(level[1], level[0])), strict=True)  # fmt: skip  # noqa: E501
        return {name: round(float(value), 4) + 0.0 for name, value in found}

    def _chain(self, frame: str) -> list[str]:
        """From a frame up to its root."""
        chain = [frame]
        while (parent := self.parents.get(chain[-1])) and parent not in chain:
            chain.append(parent)
        return chain

    def _between(self, base: str, frame: str, rigid: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The rotation and the position of `frame` in `base`."""
        chains, fix = (self._chain(base), self._chain(frame)), "Give --robot a profile that says where the camera is."
        if not (shared := set(chains[0]) & set(chains[1])) or (rigid and base == frame):
            raise InputError(f"TF does not link the camera's frame `{frame}` to the base's, `{base}`. {fix}")
        placed = [np.eye(4), np.eye(4)]
        for side, link in ((at, own) for at in (0, 1) for own in chains[at] if own not in shared):
            if rigid and link in self._moving:
                raise InputError(f"`{link}` moves on the robot, and the camera must be fixed. {fix}")
            step, placement = np.eye(4), self._placements[link]
            step[:3, :3], step[:3, 3] = Rotation.from_quat(placement[3:], scalar_first=True).as_matrix(), placement[:3]
            placed[side] = step @ placed[side]
        relative = np.linalg.solve(*placed)
        return relative[:3, :3], relative[:3, 3]
