"""The G1 behind the runtime, under physics, with the expert's motion in a policy's place."""

import json
from functools import cache

import mujoco
import numpy as np
import pytest
import zmq
from scipy.spatial.transform import Rotation

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.frames import between
from wayforge.contracts.motion import MotionChunk, moved
from wayforge.robots.g1.config import Humanoid
from wayforge.robots.g1.model import MOTORS, bare_model
from wayforge.rollout.terms import Terms
from wayforge.world.procedural.obstacles import Obstacle
from wayforge_serving.runtime import Limits, Reference, Runtime
from wayforge_serving.runtime.g1 import JOINT_RANGES, clamped, soles
from wayforge_serving.runtime.sonic import Sonic
from wayforge_serving.simulated import SimulatedG1

OBSTACLES = {
    "walk": (),
    "beam": (Obstacle("hanging lamp", (2.8, 1.5, 0), 1.05, 0.2, 1.5, 1.5, 0),),
    "bar": (Obstacle("plank", (2.8, 1.5, 0), 0.1, 0.1, 1.5, 1.5, 0),),
    "gap": (Obstacle("crates", (2.8, 1.5, 0), 0.44, 0.35, 1.5, 1.5, 0),),
}


class Replay:
    rig, trackers = Rig((Camera("down", pitch=0.9, elevation=1.25),), 16, 16), ["wayforge"]

    def __init__(self, frames=None):
        self.frames = frames

    def act(self, observations, states):
        rest = self.frames[round(30 * observations[0].time) :]
        return [MotionChunk(rest[:37], len(rest) <= 15)]


@pytest.fixture(scope="module")
def walker(hall_with):
    @cache
    def planned(kind):
        around = hall_with(*OBSTACLES[kind], end=4.5)
        return around, moved(between(np.array(around.episode.start), np.zeros(3)), around.reference(Humanoid()).frames)

    def make(kind):
        around, frames = planned(kind)
        robot = SimulatedG1(
            Replay(frames), around, Humanoid(), Terms(odometry={"scale": 0, "position": 0, "yaw": 0})
        )  # it is blind
        robot.runtime.start(instruction="Walk.")
        return robot

    return make


def halted_at(robot, place, later, fault):
    """Metres that it went on after the fault, which comes `later` steps after it has passed x = `place`."""
    while robot.pose[0] < place:
        robot.advance()
        assert robot.runtime.running, robot.runtime.reason
    for _ in range(later):
        robot.advance()
    before = robot.pose[:2]
    fault(robot)
    for _ in range(30):
        robot.advance()
    frames = np.array(robot.run.robot.frames[-25:])
    assert robot.runtime.status == "stopped" and not robot.run.robot.fell
    assert np.ptp(frames[:, :2], axis=0).max() < 0.05 and soles(frames)[..., 2].min(2).max() < 0.03
    return np.linalg.norm(robot.pose[:2] - before)


def emergency(robot):
    robot.runtime.stop()


def not_a_number(robot):
    robot.runtime.pilot.policy.frames = robot.runtime.pilot.policy.frames * np.nan


@pytest.mark.parametrize("kind", OBSTACLES)
def test_it_walks_the_whole_route(walker, kind):
    robot = walker(kind)
    while robot.runtime.running and robot.time < 40:
        robot.advance()
    assert robot.runtime.status == "arrived" and abs(robot.pose[0] - 4.5) < 0.2 and not robot.mishap


@pytest.mark.parametrize("fault", [emergency, not_a_number])
@pytest.mark.parametrize(("kind", "later"), [("walk", 0), ("walk", 2), ("beam", 3), ("bar", 4)])
def test_it_stops_on_both_feet_in_mid_step_and_stays_low_under_a_beam(walker, kind, later, fault):
    robot = walker(kind)
    assert halted_at(robot, 1.7 if kind == "walk" else 2.4, later, fault) < 0.65 and not robot.mishap


@pytest.mark.slow
@pytest.mark.parametrize("kind", OBSTACLES)
def test_it_stays_on_its_feet_at_every_moment_of_each_behaviour(walker, kind):
    for later in range(25):
        assert halted_at(robot := walker(kind), 2.1, later, emergency) < 0.65
        assert kind == "bar" or not robot.mishap


def test_its_own_figures_for_the_body_are_the_models():
    model, rng = bare_model(None), np.random.default_rng(0)
    np.testing.assert_allclose(JOINT_RANGES, model.jnt_range[1:], atol=1e-4)
    data, turns = mujoco.MjData(model), Rotation.random(20, rng).as_quat(scalar_first=True)
    frames = np.hstack([rng.normal(size=(20, 3)), turns, rng.uniform(*JOINT_RANGES.T, (20, 29))])
    for frame, feet in zip(frames, soles(frames), strict=True):
        data.qpos = frame
        mujoco.mj_kinematics(model, data)
        np.testing.assert_allclose(
            feet[:, 1], [data.site(f"{side}_toes").xpos for side in ("left", "right")], atol=2e-4
        )


def test_a_wild_chunk_is_clamped_and_the_experts_is_not(walker):
    wild = np.random.default_rng(0).normal(0, 5, (37, 36))
    wild[0] = np.eye(36)[3] + 0.75 * np.eye(36)[2]
    tame = clamped(wild, Limits(pelvis_speed=0.7, joint_speed=6))
    speeds, turns = 30 * np.diff(tame, axis=0), Rotation.from_quat(tame[:, 3:7], scalar_first=True)
    assert np.hypot(*speeds[:, :2].T).max() == pytest.approx(0.7) and np.abs(speeds[:, 7:]).max() == pytest.approx(6)
    assert (
        30 * (turns[1:] * turns[:-1].inv()).magnitude().max() < 4
        and (tame[:, 7:].clip(*JOINT_RANGES.T) == tame[:, 7:]).all()
    )
    for kind in OBSTACLES:
        frames = walker(kind).runtime.pilot.policy.frames
        np.testing.assert_allclose(clamped(frames, Limits()), frames, atol=0.01)


def test_sonic_gets_its_own_joint_order_and_a_warning_of_another_tracker():
    sonic, subscriber = Sonic("tcp://127.0.0.1:*"), zmq.Context.instance().socket(zmq.SUB)
    with pytest.warns(UserWarning, match="behind wayforge, and not behind SONIC"):
        Runtime(Replay(), sonic)
    frames = np.arange(36.0) + np.arange(51)[:, None] / 100
    with subscriber:
        subscriber.subscribe("pose")
        subscriber.connect(sonic.address)
        sonic(Reference(5.0, frames))
        while not subscriber.poll(10) or (message := subscriber.recv())[-8] == 50:
            sonic(Reference(5.1, frames))
    sonic.close()
    header, fields, at = json.loads(message[4:1284].rstrip(b"\0")), {}, 1284
    for field in header["fields"]:
        kind = {"f32": "<f4", "i64": "<i8"}[field["dtype"]]
        fields[field["name"]] = np.frombuffer(message, kind, np.prod(field["shape"]), at).reshape(field["shape"])
        at += fields[field["name"]].nbytes
    names = [list(MOTORS)[int(angle) - 7] for angle in fields["joint_pos"][0]]
    assert names[:6] == [
        "left_hip_pitch",
        "right_hip_pitch",
        "waist_yaw",
        "left_hip_roll",
        "right_hip_roll",
        "waist_roll",
    ]
    assert len(set(names)) == 29 and at == len(message) and fields["frame_index"].tolist() == list(range(5, 56))
    np.testing.assert_allclose(fields["joint_vel"], 0.5, atol=1e-3)
    assert fields["body_quat"][0].tolist() == [3, 4, 5, 6]
