"""A ROS 2 node over the runtime: images and odometry in, `cmd_vel` out.

python -m wayforge_serving.ros2 grpc://HOST:8001 --robot robot.yaml [--shadow] [--record FILE.mcap]
"""

import argparse
import signal
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import between, compose, to_world
from wayforge.contracts.motion import planar
from wayforge.contracts.policy import Policy
from wayforge.robots import messages as ros
from wayforge.robots.profile import Profile, read_profile
from wayforge_serving.runtime import Limits, Runtime, Velocity, served

_TOGETHER, _SILENCE = 0.11, 0.15  # s between the views of one observation, and from a picture to the nearest odometry
_HALTS = 25  # zeros after a stop. It is then silent, so that a joystick or another node can have the base.


class Bridge:
    """All of the node that is not rclpy. `now` is ROS's clock, which the stamps must be on."""

    def __init__(
        self, policy: Any, robot: Profile, publish: Callable[[Velocity], None], now: Callable[[], float],
        record: Path | None = None, clock: Callable[[], float] = time.monotonic,
    ) -> None:  # fmt: skip
        if not isinstance(policy, Policy) or not policy.rig:
            raise InputError("the node drives a base by velocities, so it needs a point-goal policy.")
        self.cameras, self._publish, self._now, self._halts = robot.cameras_for(policy.rig), publish, now, 0
        limits = Limits(speed=robot.body.max_speed, turn_rate=robot.body.max_turn_rate)
        self.runtime = Runtime(policy, self._output, limits, clock, robot, record)
        self._images: dict[int, Any] = {}
        self._poses, self._frames = deque[tuple[float, np.ndarray]](maxlen=400), ("", "")

    def on_odometry(self, message: Any) -> None:
        stamp, pose = ros.stamp_of(message), planar(np.array(ros.placement_of(message.pose.pose)))
        if self._poses:
            then, before = self._poses[-1]
            step, seconds = np.abs(between(before, pose)), abs(stamp - then)
            if not (np.hypot(*step[:2]) < 0.3 + 3 * seconds and step[2] < 0.3 + 6 * seconds) or stamp < then - 1:
                self.runtime.stop("the odometry jumped, so the goal is lost")
                self._poses.clear()
        self._poses.append((stamp, pose))
        self._frames = message.header.frame_id.lstrip("/"), message.child_frame_id.lstrip("/")

    def on_image(self, view: int, message: Any) -> None:
        self._images[view] = message
        stamps = [ros.stamp_of(own) for own in self._images.values()]
        if len(stamps) < len(self.cameras) or np.ptp(stamps) > _TOGETHER or not self._poses:
            return
        stamp, taken, self._images = float(np.mean(stamps)), self._images, {}
        times, poses = map(np.array, zip(*self._poses, strict=True))
        if (gap := np.abs(times - stamp).min()) > _SILENCE:
            raise InputError(f"the pictures are stamped {gap:.2f} s from any odometry. Both must be on ROS's clock.")
        poses[:, 2] = np.unwrap(poses[:, 2])
        pose = compose(np.array([np.interp(stamp, times, column) for column in poses.T]), np.zeros(3))
        try:
            images = [ros.image_of(taken[view]) for view in range(len(taken))]
        except ValueError as error:
            raise InputError(f"a picture cannot be used: {error}") from error
        self.runtime.observe(images, pose, self._now() - stamp)

    def on_goal(self, message: Any) -> None:
        """A PoseStamped in the odometry's frame or the base's."""
        frame, goal = message.header.frame_id.lstrip("/"), np.array(ros.placement_of(message.pose)[:2])
        if not self._poses or frame not in self._frames:
            raise InputError(f"a goal in `{frame}` is refused. Once odometry has come, use one of {self._frames}.")
        self.runtime.start(goal if frame == self._frames[0] else to_world(self._poses[-1][1], goal))

    def on_instruction(self, message: Any) -> None:
        """A String such as `object: Find the red sofa.`"""
        task, _, instruction = message.data.partition(":")
        self.runtime.start(None, instruction, task.strip().lower())

    def _output(self, velocity: Velocity) -> None:
        self._halts = _HALTS if self.runtime.running else self._halts - 1
        if self._halts >= 0:
            self._publish(velocity)


def run(policy: Any, robot: Profile, shadow: bool, stamped: bool, record: Path | None) -> None:
    """Until ROS shuts down. With `shadow` there is no publisher of `cmd_vel` at all."""
    import rclpy
    from geometry_msgs.msg import PoseStamped, Twist, TwistStamped
    from nav_msgs.msg import Odometry
    from rclpy.qos import qos_profile_sensor_data
    from rclpy.wait_for_message import wait_for_message
    from sensor_msgs.msg import CameraInfo, CompressedImage, Image
    from std_msgs.msg import Empty, String

    node, cameras = rclpy.create_node("wayforge"), []
    for camera in robot.cameras:
        topic, lens = camera.topic or f"{camera.name}/image_raw", camera.calibration
        if not lens:
            heard, info = wait_for_message(
                CameraInfo, node, ros.info_topic(topic), qos_profile=qos_profile_sensor_data, time_to_wait=10
            )
            if not heard:
                raise InputError(f"nothing came on {ros.info_topic(topic)}. Give camera {camera.name} a calibration.")
            lens = ros.lens_in(info, topic)
        cameras.append(camera.model_copy(update={"topic": topic, "calibration": lens}))
    if "->" in (odometry := robot.odometry or "odom"):
        raise InputError(f"the node needs an Odometry topic, and the profile names {odometry}. Change its `odometry`.")
    commands = node.create_publisher(TwistStamped if stamped else Twist, "~/shadow_cmd_vel" if shadow else "cmd_vel", 1)

    def publish(velocity: Velocity) -> None:
        message = TwistStamped()
        message.header.stamp, twist = node.get_clock().now().to_msg(), message.twist
        twist.linear.x, twist.linear.y, twist.angular.z = map(float, velocity)
        commands.publish(message if stamped else twist)

    def guarded(callback: Callable[[Any], None]) -> Callable[[Any], None]:
        def call(message: Any) -> None:
            try:
                callback(message)
            except InputError as error:
                node.get_logger().error(str(error), throttle_duration_sec=2)

        return call

    robot = robot.model_copy(update={"cameras": tuple(cameras)})
    bridge = Bridge(policy, robot, publish, lambda: node.get_clock().now().nanoseconds / 1e9, record)
    for view, camera in enumerate(bridge.cameras):
        kind = CompressedImage if str(camera.topic).endswith("/compressed") else Image
        node.create_subscription(kind, camera.topic, guarded(partial(bridge.on_image, view)), qos_profile_sensor_data)
    node.create_subscription(Odometry, odometry, guarded(bridge.on_odometry), qos_profile_sensor_data)
    # RViz's goal_pose is Nav2's too, which is what a shadow should follow.
    node.create_subscription(PoseStamped, "goal_pose", guarded(bridge.on_goal), 1)
    node.create_subscription(String, "~/instruction", guarded(bridge.on_instruction), 1)
    node.create_subscription(Empty, "~/stop", lambda _: bridge.runtime.stop(), 1)
    status = node.create_publisher(String, "~/status", 1)
    node.create_timer(
        0.5, lambda: status.publish(String(data=f"{bridge.runtime.status} {bridge.runtime.reason}".strip()))
    )
    with bridge.runtime:
        while rclpy.ok():
            rclpy.spin_once(node, timeout_sec=0.1)


def main() -> int:
    parser = argparse.ArgumentParser(description="Drive a ROS 2 base to the goals on goal_pose.")
    parser.add_argument("url", help="Triton's, such as grpc://127.0.0.1:8001")
    parser.add_argument("--robot", required=True, help="its profile")
    parser.add_argument("--shadow", action="store_true", help="command nothing; publish on ~/shadow_cmd_vel")
    parser.add_argument("--stamped", action="store_true", help="publish TwistStamped")
    parser.add_argument("--record", type=Path, help="a new MCAP file")
    options = parser.parse_args(sys.argv[1 : [*sys.argv, "--ros-args"].index("--ros-args")])
    try:
        import rclpy
        from rclpy.signals import SignalHandlerOptions
    except ImportError:
        print("error: there is no rclpy. Source ROS 2's setup.bash, with Python 3.12 or later.", file=sys.stderr)
        return 2
    # ROS's own handlers would shut its publishers down before the robot had been told to halt.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        robot = read_profile(options.robot)
        with suppress(KeyboardInterrupt), closing(served(options.url, Limits())) as policy:
            run(policy, robot, options.shadow, options.stamped, options.record)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    finally:
        rclpy.try_shutdown()
    return 0


if __name__ == "__main__":
    sys.exit(main())
