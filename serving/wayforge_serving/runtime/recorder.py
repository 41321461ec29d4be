"""Writes what a robot sees and does as an MCAP file of ROS 2 messages, which `wayforge data import` reads."""

import math
import queue
import threading
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from mcap.writer import CompressionType, Writer
from rosbags.typesys import Stores, get_typestore

from wayforge.contracts.errors import InputError
from wayforge.contracts.follower import Velocity
from wayforge.robots import messages as ros
from wayforge.robots.lens import Lens
from wayforge.robots.profile import Mounted, Profile

_BACKLOG = 300  # messages; past it they are dropped, so that a slow disk never holds up the robot
_store = cache(lambda: get_typestore(Stores.ROS2_JAZZY))


def _new(kind: str, *fields: Any) -> Any:
    return _store().types[kind.replace("/", "/msg/") if kind.count("/") == 1 else kind](*fields)


def _header(stamp: float, frame: str) -> Any:
    return _new("std_msgs/Header", _new("builtin_interfaces/Time", *divmod(round(stamp * 1e9), 10**9)), frame)


def _twist(velocity: Velocity) -> Any:
    vectors = (velocity.forward, velocity.left, 0), (0, 0, velocity.turn)
    return _new("geometry_msgs/Twist", *(_new("geometry_msgs/Vector3", *own) for own in vectors))


def odometry_message(stamp: float, pose: np.ndarray) -> Any:
    turn = _new("geometry_msgs/Quaternion", 0, 0, math.sin(pose[2] / 2), math.cos(pose[2] / 2))
    placed = _new("geometry_msgs/Pose", _new("geometry_msgs/Point", pose[0], pose[1], 0), turn)
    parts = (
        _new(f"geometry_msgs/{kind}WithCovariance", own, np.zeros(36))
        for kind, own in (("Pose", placed), ("Twist", _twist(Velocity())))
    )
    return _new(ros.ODOMETRY, _header(stamp, "odom"), "base_footprint", *parts)


def image_message(stamp: float, camera: str, image: np.ndarray) -> Any:
    jpeg = np.frombuffer(simplejpeg.encode_jpeg(np.ascontiguousarray(image), 90, colorsubsampling="420"), np.uint8)
    return _new(ros.COMPRESSED, _header(stamp, f"{camera}_optical"), "rgb8; jpeg compressed bgr8", jpeg)


def info_message(stamp: float, camera: str, lens: Lens) -> Any:
    matrices = lens.matrix.ravel(), np.eye(3).ravel(), (lens.matrix @ np.eye(3, 4)).ravel()
    optics = lens.height, lens.width, lens.model, np.array(lens.distortion, float), *matrices
    whole = _new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    return _new(ros.CAMERA_INFO, _header(stamp, f"{camera}_optical"), *optics, 0, 0, whole)


class Recorder:
    """Times are seconds since 1970. A program that is killed loses at most the last second."""

    def __init__(self, path: Path | str, robot: Profile, now: float, patient: bool = False) -> None:
        """`robot` has every camera's calibration. A `patient` one waits for the disk, and drops nothing."""
        self.path, self.dropped, self._patient, self._cameras = Path(path), 0, patient, robot.cameras
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("xb")
        except OSError as error:
            raise InputError(f"cannot record to {path}: {error.strerror}. Choose a new file.") from error
        self._writer, self._channels = Writer(self._file, compression=CompressionType.NONE), dict[str, int]()
        self._writer.start("ros2")
        self._queue, self._flushed = queue.Queue[Any](_BACKLOG), now
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()
        cameras = tuple(own.model_copy(update={"topic": _topic(own)}) for own in robot.cameras)
        described = robot.model_copy(update={"cameras": cameras, "odometry": "/odom"}).model_dump_json()
        self._put(ros.PROFILE_TOPIC, now, _new, "std_msgs/String", described)
        for own in cameras:
            self._put(ros.info_topic(_topic(own)), now, info_message, now, own.name, own.calibration)

    def image(self, view: int, image: np.ndarray, stamp: float, now: float) -> None:
        self._put(_topic(self._cameras[view]), now, image_message, stamp, self._cameras[view].name, image.copy())

    def odometry(self, pose: np.ndarray, stamp: float, now: float) -> None:
        self._put("/odom", now, odometry_message, stamp, pose)

    def command(self, velocity: Velocity, now: float) -> None:
        self._put("/wayforge/cmd_vel", now, _twist, velocity)

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()
        if self.dropped:
            warnings.warn(f"{self.dropped} messages could not be written to {self.path}.", stacklevel=2)

    def _put(self, topic: str, now: float, build: Callable[..., Any], *given: Any) -> None:
        try:
            self._queue.put((topic, now, build, given), self._patient)
        except queue.Full:
            self.dropped += 1

    def _drain(self) -> None:
        jobs = iter(self._queue.get, None)
        try:
            with self._file:
                for topic, now, build, given in jobs:
                    self._write(topic, now, build(*given))
                self._writer.finish()
        except OSError as error:
            warnings.warn(f"recording to {self.path} has stopped: {error.strerror}.", stacklevel=1)
            self.dropped += sum(1 for _ in jobs)

    def _write(self, topic: str, now: float, message: Any) -> None:
        kind, time = message.__msgtype__, round(now * 1e9)
        if topic not in self._channels:
            schema = self._writer.register_schema(
                kind, "ros2msg", _store().generate_msgdef(kind, ros_version=2)[0].encode()
            )
            self._channels[topic] = self._writer.register_channel(topic, "cdr", schema)
        self._writer.add_message(self._channels[topic], time, bytes(_store().serialize_cdr(message, kind)), time)
        if now - self._flushed >= 1:
            self._writer.flush()
            self._flushed = now


def _topic(camera: Mounted) -> str:
    return f"/{camera.name}/image_raw/compressed"
