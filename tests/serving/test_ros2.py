"""The node on ROS 2's real message definitions, sent as CDR. rclpy itself is a stand-in."""

import sys
from concurrent.futures import wait
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import compose, to_body
from wayforge.contracts.policy import ActionChunk
from wayforge.data.logs.importer import Importer
from wayforge.data.reader import Frames
from wayforge.evaluation.baselines import Straight
from wayforge.robots import messages as ros
from wayforge.robots.lens import Lens
from wayforge.robots.profile import Mounted, Profile, read_profile
from wayforge_serving import ros2
from wayforge_serving.runtime import Runtime, Velocity
from wayforge_serving.runtime.recorder import image_message, info_message, odometry_message

STORE, START = get_typestore(Stores.ROS2_JAZZY), 1.7e9
LENS = Lens(width=160, height=120, fx=70, fy=70, cx=80, cy=60, distortion=(-0.1, 0.01, 0, 0, 0))
ROBOT = Profile(body=read_profile("wheeled").body, cameras=[Mounted(name="front", elevation=0.5, calibration=LENS)])


def sent(message):
    return STORE.deserialize_cdr(STORE.serialize_cdr(message, message.__msgtype__), message.__msgtype__)


def goal_in(frame, x, y):
    placed = odometry_message(START, np.array([x, y, 0.0]))
    return sent(STORE.types["geometry_msgs/msg/PoseStamped"](replace(placed.header, frame_id=frame), placed.pose.pose))


def picture(stamp):
    noise = np.random.default_rng(round(stamp * 100)).integers(256, size=(15, 20, 3), dtype=np.uint8)
    return sent(image_message(stamp, "front", noise.repeat(8, 0).repeat(8, 1)))


class Homing(Straight):
    rig = ROBOT.rig

    def act(self, observations, states):
        (seen,) = observations
        goal = to_body(seen.odometry, seen.goal)
        shares = np.minimum(0.2 * np.arange(1, 6) / np.hypot(*goal), 1)[:, None]
        return [ActionChunk(seen.time, seen.odometry, shares * [*goal, 0], shares[:, 0] == 1)]


class Base:
    """Odometry at 50 Hz, and pictures at 10 Hz that come 60 ms late."""

    def __init__(self, record=None):
        self.ticks, self.pose, self.commands, self.odometry = 0, np.array([5.0, -2, 1]), [], True
        self.bridge = ros2.Bridge(
            Homing(), ROBOT, self.commands.append, lambda: START + self.ticks / 50, record, lambda: self.ticks / 50
        )
        self.run(0.3)

    def run(self, seconds):
        for _ in range(round(50 * seconds)):
            self.ticks += 1
            self.pose = compose(self.pose, np.divide(self.commands[-1] if self.commands else Velocity(), 50))
            if self.odometry:
                self.bridge.on_odometry(sent(odometry_message(START + self.ticks / 50, self.pose)))
            if self.ticks % 5 == 0:
                self.bridge.on_image(0, picture(START + self.ticks / 50 - 0.06))
            self.bridge.runtime.tick()
            wait(self.bridge.runtime.pilot.calls.values())


def test_it_drives_to_a_goal_falls_silent_and_records_what_the_importer_reads(tmp_path):
    base = Base(tmp_path / "drive.mcap")
    assert not base.commands
    base.bridge.on_goal(goal_in("odom", 8, 1))
    base.run(10)
    count = len(base.commands)
    base.run(0.2)
    base.bridge.runtime.close()
    assert base.bridge.runtime.status == "arrived" and np.hypot(*base.pose[:2] - (8, 1)) < 0.3
    assert (
        len(base.commands) == count and base.commands[-1] == Velocity() and not any(own.left for own in base.commands)
    )
    with AnyReader([tmp_path / "drive.mcap"]) as reader:
        kinds = {reader.deserialize(data, own.msgtype).__msgtype__ for own, _, data in reader.messages()}
    assert kinds >= {ros.ODOMETRY, ros.COMPRESSED, ros.CAMERA_INFO, "geometry_msgs/msg/Twist"}
    Importer().run([tmp_path / "drive.mcap"], tmp_path / "data", lambda folder: None)
    frames = Frames(tmp_path / "data", [0])
    assert frames.rig == ROBOT.rig and np.hypot(*frames["world.pose"][-1, :2] - base.pose[:2]) < 0.05
    with pytest.raises(InputError, match="new file"):
        Base(tmp_path / "drive.mcap")


def test_it_halts_when_the_odometry_jumps_or_ends_and_takes_no_goal_in_another_frame():
    base = Base()
    with pytest.raises(InputError, match="`map` is refused"):
        base.bridge.on_goal(goal_in("map", 1, 1))
    base.bridge.on_goal(goal_in("base_footprint", 9, 0))
    base.run(1.5)
    assert base.commands[-1].forward > 0.5
    base.pose[0] += 1
    base.run(0.04)
    assert base.commands[-1] == Velocity() and "jumped" in base.bridge.runtime.reason
    base.run(0.3)
    base.bridge.on_goal(goal_in("base_footprint", 9, 0))
    base.run(1)
    base.odometry = False
    for _ in range(3):
        with pytest.raises(InputError, match="from any odometry"):
            base.run(1)
    base.run(0.08)
    assert base.commands[-1] == Velocity() and "no observation" in base.bridge.runtime.reason


def test_a_policy_for_another_robot_is_refused():
    for changes, message in (
        ({"rig": Rig()}, "no left or right"),
        ({"body": replace(ROBOT.body, radius=0.1)}, "radius"),
        ({"rig": Rig((Camera("front", elevation=0.9, fov=1),))}, "0.40 m from"),
    ):
        policy = Homing()
        vars(policy).update(changes)
        with pytest.raises(InputError, match=message):
            Runtime(policy, print, robot=ROBOT)


@pytest.mark.parametrize("shadow", [True, False])
def test_a_shadow_has_no_publisher_of_cmd_vel(shadow, monkeypatch):
    kinds, published, callbacks, rclpy = STORE.types, {}, {}, MagicMock()
    blank = odometry_message(START, np.zeros(3))
    definitions = {name.rpartition("/")[2]: kind for name, kind in kinds.items()}
    definitions["TwistStamped"] = lambda: sent(kinds["geometry_msgs/msg/TwistStamped"](blank.header, blank.twist.twist))
    for package in ("geometry_msgs", "nav_msgs", "sensor_msgs", "std_msgs"):
        monkeypatch.setitem(sys.modules, f"{package}.msg", SimpleNamespace(**definitions))
    for name in ("rclpy", "rclpy.qos", "rclpy.wait_for_message"):
        monkeypatch.setitem(sys.modules, name, rclpy)
    node = rclpy.create_node()
    node.get_clock().now().nanoseconds, node.get_clock().now().to_msg = START * 1e9, lambda: blank.header.stamp
    node.create_publisher = lambda kind, topic, qos: SimpleNamespace(publish=published.setdefault(topic, []).append)
    node.create_subscription = lambda kind, topic, callback, qos: callbacks.update({topic: callback})
    rclpy.wait_for_message.return_value = True, sent(info_message(START, "front", LENS))
    topic, rounds = "~/shadow_cmd_vel" if shadow else "cmd_vel", iter(range(5000))
    rclpy.ok = lambda: next(rounds, None) is not None and not any(own.linear.x for own in published[topic])

    def spin(node, timeout_sec):
        callbacks["odom"](sent(blank))
        callbacks["front/image_raw"](picture(START))
        if not published[topic]:
            callbacks["goal_pose"](goal_in("odom", 4, 0))

    rclpy.spin_once = spin
    uncalibrated = ROBOT.cameras[0].model_copy(update={"calibration": None, "fov": ROBOT.rig.cameras[0].fov})
    ros2.run(Homing(), ROBOT.model_copy(update={"cameras": (uncalibrated,)}), shadow, False, None)
    assert set(published) == {topic, "~/status"}
    speeds = [sent(own).linear.x for own in published[topic]]
    assert max(speeds) > 0 == speeds[-1]
