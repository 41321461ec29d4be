"""One small file that describes a robot: its body, its cameras and its topics."""

import math
from dataclasses import asdict, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, ValidationError, model_validator

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.robots.calibration import read_calibration
from wayforge.robots.lens import Lens, Rectifier, real_axes, widest_view
from wayforge.settings import Settings, explain, read_yaml

SHIPPED = Path(__file__).with_name("profiles")
_SAME_PLACE = 0.06  # m between a real camera and the ideal one that it stands for


class Mounted(Settings):
    """A real camera. Its place and angles are those of `contracts.cameras.Camera`."""

    name: str
    elevation: float
    forward: float = 0.0
    left: float = 0.0
    yaw: float = 0.0
    pitch: float = 0.0
    roll: float = Field(default=0.0, ge=-6.3, le=6.3)
    topic: str | None = None
    calibration: Lens | None = None
    """In a file, its numbers or the path of a calibration. By default, the camera_info beside its topic."""
    fov: float | None = None
    """Of the ideal view that the policy is shown. By default, the widest that the lens fills, up to 110 degrees."""
    centre_row: float = 0.5

    def view(self, width: int, height: int) -> Camera:
        camera = Camera(**self.model_dump(include={own.name for own in fields(Camera)}, exclude_none=True))
        if self.fov:
            return camera
        if not self.calibration:
            raise ValueError(f"camera {self.name} needs a `calibration` or a `fov`")
        return widest_view(self.calibration, self.roll, camera, width, height)

    def rectifier(self, rig: Rig, lens: Lens | None = None) -> Rectifier:
        """To the view of its name in `rig`. `lens` is used if it has no calibration of its own."""
        view, lens = rig.cameras[rig.names.index(self.name)], self.calibration or lens
        if not lens:
            raise InputError(f"camera {self.name} has no calibration. Give it one in the robot's profile.")
        apart = math.dist(*((own.forward, own.left, own.elevation) for own in (self, view)))  # type: ignore[attr-defined]
        if apart > _SAME_PLACE:
            raise InputError(f"camera {self.name} is {apart:.2f} m from the checkpoint's. Fine-tune for this robot.")
        return Rectifier(lens, real_axes(self.yaw, self.pitch, self.roll), Rig((view,), rig.width, rig.height))


class Profile(Settings):
    format_version: Literal[1] = 1
    body: Body = Body()
    cameras: tuple[Mounted, ...]
    width: int = 96
    height: int = 64
    """Of the views that the policy is shown."""
    odometry: str | None = None
    """A topic, or two frames of TF as `odom->base_link`."""

    @model_validator(mode="after")
    def _fits(self) -> "Profile":
        self.rig.check_on(self.body)
        return self

    @cached_property
    def rig(self) -> Rig:
        return Rig(tuple(camera.view(self.width, self.height) for camera in self.cameras), self.width, self.height)

    @classmethod
    def ideal(cls, rig: Rig, body: Body) -> "Profile":
        """A robot whose cameras give a rig's views as they are."""
        cameras = (Mounted(**asdict(own), calibration=Lens.of(rig, view)) for view, own in enumerate(rig.cameras))
        return cls(body=body, cameras=tuple(cameras), width=rig.width, height=rig.height)

    def cameras_for(self, rig: Rig) -> list[Mounted]:
        """Those that a policy needs, in its order."""
        own = {camera.name: camera for camera in self.cameras}
        if missing := [name for name in rig.names if name not in own]:
            raise InputError(
                f"the policy needs the cameras {', '.join(rig.names)}, and this robot has no {' or '.join(missing)}. "
                "Fine-tune for it with `wayforge run --preset finetune`."
            )
        return [own[name] for name in rig.names]

    def text(self) -> str:
        return yaml.safe_dump(self.model_dump(mode="json", exclude_none=True), sort_keys=False, default_flow_style=None)


def read_profile(name: str | Path) -> Profile:
    """From a file, or one of those that are shipped."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    path = Path(name).expanduser() if Path(name).is_file() else shipped.get(str(name), Path(name).expanduser())
    if not path.is_file():
        raise InputError(f"there is no robot profile {name}. Give a YAML file, or one of: {', '.join(shipped)}.")
    written: Any = read_yaml(path.read_bytes(), str(path))
    try:
        if isinstance(written, dict):
            _expand(written, path.parent)
        return Profile.model_validate(written)
    except ValidationError as error:
        raise InputError(f"the robot profile {path} is wrong. {explain(error)}") from error


def _expand(written: dict, folder: Path) -> None:
    body, cameras = written.get("body"), written.get("cameras")
    if isinstance(body, dict) and "footprint" in body and "radius" not in body:
        try:  # Nav2 writes its polygon as a string
            body["radius"] = max(math.hypot(x, y) for x, y in yaml.safe_load(str(body.pop("footprint"))))
        except (TypeError, ValueError, yaml.YAMLError) as error:
            raise InputError("body.footprint must list corners in metres, such as [[0.3, 0.2], ...].") from error
    for camera in cameras if isinstance(cameras, list) else ():
        if isinstance(camera, dict) and isinstance(file := camera.get("calibration"), str):
            path = folder / Path(file.replace("\\", "/")).expanduser()
            camera["calibration"] = read_calibration(path, is_rectified(str(camera.get("topic"))))


def is_rectified(topic: str) -> bool:
    """By the names that ROS's image_proc gives its output."""
    return any(part in ("image_rect", "image_rect_color", "image_rect_raw") for part in topic.split("/"))
