"""ROS messages as arrays. They may come from rclpy, or from a bag of either ROS."""

import math
from typing import Any

import cv2
import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.robots.calibration import lens_of
from wayforge.robots.lens import Lens
from wayforge.robots.profile import is_rectified

# Bytes a pixel, and the conversion to RGB.
_ENCODINGS: dict[str, tuple[int, Any]] = {
    **dict.fromkeys(("mono8", "8uc1"), (1, cv2.COLOR_GRAY2RGB)),
    **dict.fromkeys(("bgr8", "8uc3"), (3, cv2.COLOR_BGR2RGB)),
    **dict.fromkeys(("bgra8", "8uc4"), (4, cv2.COLOR_BGRA2RGB)),
    **dict.fromkeys(("yuv422", "uyvy"), (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, cv2.COLOR_YUV2RGB_YUY2)),
    **{f"bayer_{own.lower()}8": (1, getattr(cv2, f"COLOR_Bayer{own}2RGB")) for own in ("RGGB", "BGGR", "GBRG", "GRBG")},
    "rgb8": (3, None),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
}
ODOMETRY, TF, CAMERA_INFO = "nav_msgs/msg/Odometry", "tf2_msgs/msg/TFMessage", "sensor_msgs/msg/CameraInfo"
IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
PROFILE_TOPIC = "/wayforge/profile"  # the robot's, as JSON, in what the runtime records


def stamp_of(message: Any) -> float:
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def image_of(message: Any) -> np.ndarray:
    """[H, W, 3] RGB from an Image or a CompressedImage. Raises ValueError for a damaged one, or one of depth."""
    data = np.frombuffer(message.data, np.uint8)
    if hasattr(message, "format"):
        raw = message.format.partition(";")[0].lower()
        if raw.startswith(("16uc", "32fc")) or not len(data):
            raise ValueError(f"it is {message.format}")
        mosaic = raw.startswith("bayer") and raw in _ENCODINGS
        image = cv2.imdecode(data, cv2.IMREAD_GRAYSCALE if mosaic else cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
        if image is None:
            raise ValueError(f"it is {message.format}, and not a whole JPEG or PNG")
        return cv2.cvtColor(image, _ENCODINGS[raw if mosaic else "bgr8"][1])
    if message.encoding.lower() not in _ENCODINGS or not len(data):
        raise ValueError(f"it is {message.encoding or 'empty'}")
    depth, conversion = _ENCODINGS[message.encoding.lower()]
    if len(data) < message.height * message.width * depth:
        raise ValueError("it has fewer bytes than pixels")
    image = data.reshape(message.height, -1)[:, : message.width * depth].reshape(message.height, message.width, depth)
    return image if conversion is None else cv2.cvtColor(image, conversion)


def placement_of(message: Any) -> tuple[float, ...]:
    """The position and the wxyz quaternion of a Pose or a Transform, as `contracts.motion.planar` takes them."""
    at, turn = (
        (message.position, message.orientation)
        if hasattr(message, "position")
        else (message.translation, message.rotation)
    )
    length = math.hypot(turn.w, turn.x, turn.y, turn.z) or math.nan
    return at.x, at.y, at.z, turn.w / length, turn.x / length, turn.y / length, turn.z / length


def info_topic(topic: str) -> str:
    """Where ROS puts the calibration of an image topic."""
    return topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"


def lens_in(info: Any, topic: str) -> Lens:
    """That of the images on `topic`, from their CameraInfo."""
    names = "width", "height", "distortion_model", "k", "d", "p", "K", "D", "P"
    if info.roi.width not in (0, info.width) or info.roi.height not in (0, info.height):
        raise InputError("its images are cropped to a region of interest. Give a calibration of the cropped ones.")
    return lens_of({name: getattr(info, name) for name in names if hasattr(info, name)}, is_rectified(topic))
