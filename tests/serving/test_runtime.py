"""The planar runtime, on a clock that the test turns."""

import subprocess
import sys
import threading
import time
from concurrent.futures import wait
from pathlib import Path

import numpy as np
import pytest

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.policy import ActionChunk
from wayforge_serving.runtime import Limits, Runtime, Velocity


class Onward:
    """Always wants 3 m/s and a hard turn, and stamps its chunks with a clock that is a day ahead."""

    rig = Rig((Camera("front"), Camera("back", 3.14)), 16, 16)

    def __init__(self):
        self.speed, self.open = 3.0, {"reason": threading.Event(), "act": threading.Event()}
        for gate in self.open.values():
            gate.set()

    def reason(self, observations, states):
        self.open["reason"].wait(20)
        return [None]

    def act(self, observations, states):
        waypoints = np.arange(1, 6)[:, None] * [float(self.speed) / 4, 0, -1.0]
        self.open["act"].wait(20)
        return [ActionChunk(observations[0].time + 86400, observations[0].odometry, waypoints, np.zeros(5, bool))]


class Bench:
    def __init__(self):
        self.policy, self.ticks, self.commands, self.rng = Onward(), 0, [], np.random.default_rng(0)
        self.runtime = Runtime(
            self.policy, self.commands.append, Limits(speed=0.6, turn_rate=1), lambda: self.ticks / 20
        )
        self.images, self.live, self.speed = np.zeros((2, 16, 16, 3), np.uint8), [0, 1], 0.5
        self.run(0.05)
        self.runtime.start((5, 0))
        assert self.run(1) == pytest.approx((0.6, 0, -1))

    def run(self, seconds):
        for _ in range(round(20 * seconds)):
            self.ticks += 1
            if self.live is not None:
                self.images[self.live] = self.rng.integers(256, size=self.images[self.live].shape)
                self.runtime.observe(self.images, (self.speed * self.ticks / 20, 0, 0))
            self.runtime.tick()
            gates = {"slow": "reason", "fast": "act"}
            wait([call for name, call in self.runtime.pilot.calls.items() if self.policy.open[gates[name]].is_set()])
        return self.commands[-1]


@pytest.mark.parametrize(
    ("fault", "within", "reason"),
    [
        (lambda bench: bench.policy.open["act"].clear(), 0.55, "fast system did not answer"),
        (lambda bench: bench.policy.open["reason"].clear(), 5.05, "slow system did not answer"),
        (lambda bench: setattr(bench.policy, "speed", np.nan), 0.2, "not finite"),
        (lambda bench: setattr(bench.policy, "speed", "fast"), 0.2, "policy failed"),
        (lambda bench: setattr(bench, "live", [0]), 0.45, "back camera is frozen"),
        (lambda bench: setattr(bench, "live", None), 0.45, "no observation"),
        (lambda bench: bench.runtime.lease(0.3), 0.4, "operator"),
        (lambda bench: bench.runtime.stop(), 0.05, "emergency"),
    ],
)
def test_each_fault_halts_the_robot_in_time_and_it_stays_halted_once_the_fault_is_gone(fault, within, reason):
    bench = Bench()
    fault(bench)
    assert bench.run(within) == Velocity() and reason in bench.runtime.reason
    bench.live, bench.policy.speed = [0, 1], 3
    for gate in bench.policy.open.values():
        gate.set()
    assert bench.run(1) == Velocity() and bench.runtime.status == "stopped"
    bench.runtime.lease(9)
    bench.runtime.resume()
    assert bench.run(0.3).forward == pytest.approx(0.6)


def test_an_answer_from_before_a_pause_is_never_followed():
    bench = Bench()
    bench.policy.open["act"].clear()
    bench.run(0.1)
    time.sleep(0.05)  # for that call to read the speed
    bench.runtime.pause()
    bench.policy.speed, first = -3, len(bench.commands)
    bench.runtime.resume()
    bench.policy.open["act"].set()
    bench.run(0.5)
    assert max(command.forward for command in bench.commands[first:]) == 0 > bench.commands[-1].forward


def test_a_robot_that_stands_may_see_the_same_picture():
    bench = Bench()
    bench.speed = 0
    bench.run(0.1)
    bench.live = []
    assert bench.run(2).forward > 0


def test_bad_observations_and_tasks_are_refused():
    runtime, images = Runtime(Onward(), print), np.zeros((2, 16, 16, 3), np.uint8)
    for call, message in (
        (lambda: runtime.start((1, 1)), "no fresh observation"),
        (lambda: runtime.start(instruction="Go."), "needs a goal"),
        (lambda: runtime.observe(images[:1], (0, 0, 0)), "images of shape"),
        (lambda: runtime.observe(images, (0, np.nan, 0)), "finite"),
    ):
        with pytest.raises(InputError, match=message):
            call()


def test_on_its_own_thread_the_last_command_is_a_halt_even_if_the_program_crashes():
    commands, images = [], np.zeros((2, 16, 16, 3), np.uint8)
    with (
        pytest.raises(ZeroDivisionError),
        Runtime(Onward(), commands.append, Limits(sensor_age=9, action_age=9)) as robot,
    ):
        robot.observe(images, (0, 0, 0))
        robot.start((5, 0))
        while robot.running and not any(command.forward for command in commands):
            time.sleep(0.01)
        print(1 / 0)
    assert max(commands).forward == 1 and commands[-1] == Velocity()


def test_the_reference_policy_arrives_through_the_runtime(laptop, disc):
    robot, goal = disc(laptop)
    while robot.runtime.running and robot.time < 90:
        robot.advance()
    assert robot.runtime.status == "arrived" and np.linalg.norm(robot.pose[:2] - goal) < 0.5 and not robot.mishap


def test_a_robot_needs_none_of_the_heavy_packages():
    modules = "wayforge_serving.runtime.sonic, wayforge_serving.client, wayforge_serving.panel"
    code = f"import sys, {modules}; print(*{{name.split('.')[0] for name in sys.modules}})"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "numpy" in loaded and not {"torch", "mujoco", "scipy", "numba", "PIL", "filelock", "cv2"} & set(loaded)


@pytest.mark.slow
def test_the_robots_own_requirements_are_enough(tmp_path):
    root, python = Path(__file__).parents[2], tmp_path / "bin/python"
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    for wanted in (["-r", "robot-requirements.txt", "-c", "constraints.txt"], ["--no-deps", "."]):
        subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], cwd=root, check=True)
    code = """
import importlib.util, types, numpy
import wayforge_serving.client, wayforge_serving.panel, wayforge_serving.ros2, wayforge_serving.runtime.sonic
from wayforge.contracts.cameras import Rig
from wayforge_serving.runtime import Runtime

with Runtime(types.SimpleNamespace(rig=Rig(), reason=print, act=print), print, record="drive.mcap") as robot:
    robot.observe(numpy.zeros((3, 64, 96, 3), "uint8"), (0, 0, 0))
assert not importlib.util.find_spec("torch")
"""
    subprocess.run([python, "-I", "-c", code], cwd=tmp_path, check=True)
    assert (tmp_path / "drive.mcap").read_bytes().count(b"JFIF") == 3
