"""The real Triton, with simulated robots on the other end."""

import re
import time
import urllib.request
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.policy import EpisodeState
from wayforge.models.acceleration import made_up
from wayforge.models.checkpoint import load_policy, save_policy
from wayforge.models.slow_fast.policy import SlowFastPolicy
from wayforge.robots.g1.config import Humanoid
from wayforge.rollout.terms import Terms
from wayforge.world.procedural.obstacles import Obstacle
from wayforge_serving import server, wire
from wayforge_serving.client import open_served
from wayforge_serving.fleet import Fleet, Request
from wayforge_serving.repository import deploy, write_repository
from wayforge_serving.simulated import SimulatedG1
from wayforge_serving.tether import free_ports

pytestmark = pytest.mark.skipif(bool(server.obstacle()), reason=str(server.obstacle()))
TOKEN = "a-token-for-the-tests"


class Served:
    def __init__(self, repository, ports, process):
        self.repository, self.ports, self.url = repository, ports, f"grpc://127.0.0.1:{ports[1]}"
        self.family = psutil.Process(process.pid).children(recursive=True)

    def client(self):
        return closing(open_served(self.url, TOKEN))

    def metric(self, name):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.ports[2]}/metrics") as page:
            return sum(map(float, re.findall(rf"^{name}\S* (\S+)$", page.read().decode(), re.M)))

    def signal(self, what):
        for member in self.family:
            with suppress(psutil.NoSuchProcess):
                getattr(member, what)()

    def swap(self, folder, meanwhile):
        """To the same model, with one weight nudged."""
        policy = load_policy(next(self.repository.glob("*/1/releases/*/checkpoint")))
        with torch.no_grad():
            next(policy.sight.backbone.model.parameters()).view(-1)[0] += 1e-4
        save_policy(policy, folder)
        release, deadline = deploy(folder, self.repository), time.monotonic() + 60
        while self.metric("wayforge_swaps") < len(list(self.repository.glob("*/config.pbtxt"))):
            assert time.monotonic() < deadline
            meanwhile()
            time.sleep(0.3)
        return release


@contextmanager
def serving(checkpoint, folder):
    ports = free_ports(3)
    write_repository(checkpoint, folder / "models")
    with server.triton(folder / "models", ports, folder / "log", "cpu", token=TOKEN) as process:
        yield Served(folder / "models", ports, process)


@pytest.fixture(scope="module")
def served(references, tmp_path_factory):
    with serving(references["laptop"], tmp_path_factory.mktemp("triton")) as running:
        yield running


def advance(robots, steps):
    for _ in range(steps):
        for robot in robots:
            robot.advance()


def test_robots_are_batched_keep_their_own_memory_and_are_unharmed_by_bad_neighbours(served, laptop):
    rng, names = np.random.default_rng(0), ("nv_inference_count", "nv_inference_exec_count")
    with served.client() as client, served.client() as rude:
        ours, alone = ([EpisodeState(0) for _ in range(12)] for _ in range(2))
        for step in range(6):
            seen = [made_up(laptop, step, rng) for _ in ours]
            for bad, message in (
                (replace(seen[0], images=seen[0].images[:2]), "shape"),
                (replace(seen[0], images=np.zeros((3, 2000, 2000, 3), np.uint8)), "shape"),
                (replace(seen[0], goal=np.array([np.nan, 0])), "not finite"),
            ):
                with pytest.raises(InputError, match=message):
                    rude.act([bad], [EpisodeState(0)])
            for state, decision in zip(ours, client.reason(seen, ours), strict=True):
                state.remember(decision)
            for one, state, chunk in zip(seen, alone, client.act(seen, ours), strict=True):
                state.remember(laptop.reason([one], [state])[0])
                np.testing.assert_allclose(chunk.waypoints, laptop.act([one], [state])[0].waypoints, atol=1e-4)
        ours[0].scratch["fast"].number += 1
        with pytest.raises(InputError, match="START"):
            client.act(seen[:1], ours[:1])
        ours[0].scratch["fast"].number -= 1
        assert served.metric(names[0]) > 1.3 * served.metric(names[1])
    with pytest.raises(InputError, match="restricted"):
        open_served(served.url, "a-wrong-token-for-it")


def test_in_one_batch_a_bad_request_fails_alone_and_idle_robots_are_forgotten(laptop):
    now, seen = [0], made_up(laptop, 0, np.random.default_rng(0))
    fleet, good, bad = (
        Fleet(laptop, "slow", 10, lambda: now[0]),
        wire.pack(seen),
        wire.pack(replace(seen, goal=[np.inf, 0])),
    )
    answers = fleet.answer(
        [Request(1, good, True), Request(2, bad, True), Request(3, good), Request(4, good, True, True)]
    )
    assert [isinstance(answer, Exception) for answer in answers] == [False, True, True, False] and len(fleet) == 2
    now[0] = 8
    fleet.answer([Request(1, good)])
    now[0] = 11
    fleet.expire()
    assert len(fleet) == 1 and "silent" in str(fleet.answer([Request(2, good)])[0])


def test_a_new_release_takes_over_in_mid_episode_and_one_with_other_cameras_is_refused(served, disc, laptop, tmp_path):
    save_policy(SlowFastPolicy(laptop.config, Rig(width=48), laptop.body), tmp_path / "other")
    with pytest.raises(InputError, match="in its cameras"):
        deploy(tmp_path / "other", served.repository)
    with served.client() as client:
        robot, goal = disc(client)
        advance([robot], 10)
        before, release = client.release, served.swap(tmp_path / "new", robot.advance)
        while robot.runtime.running and robot.time < 90:
            robot.advance()
        assert before != client.release == release and served.metric("wayforge_robots") >= 2
        assert robot.runtime.status == "arrived" and np.linalg.norm(robot.pose[:2] - goal) < 0.5


def test_the_planar_robot_halts_when_the_link_stalls_and_when_triton_dies(served, disc):
    with served.client() as client:
        robot = disc(client)[0]
        for fault, reason in (("suspend", "did not answer in time"), ("kill", "policy failed")):
            robot.patience = 10
            robot.runtime.resume()
            advance([robot], 15)
            assert robot.runtime.running
            served.signal(fault)
            robot.patience = 0.02 if fault == "suspend" else 10
            advance([robot], 7)
            halted = robot.pose
            served.signal("resume")
            time.sleep(0.3)
            advance([robot], 10)
            assert (robot.pose == halted).all() and reason in robot.runtime.reason and not robot.mishap


def test_the_g1_stays_on_its_feet_through_a_swap_a_stall_and_tritons_death(references, hall_with, tmp_path):
    beam = hall_with(Obstacle("duct", (3.6, 1.5, 0), 1.1, 0.25, 1.5, 1.5, 0), end=9)
    with serving(references["humanoid"], tmp_path) as served, served.client() as client:
        robots = [SimulatedG1(client, beam, Humanoid(), Terms()) for _ in range(6)]
        for robot in robots:
            robot.runtime.start(instruction="Walk about 3 metres, then duck under the duct. Go on for about 5 metres.")
        advance(robots, 10)
        served.swap(tmp_path / "new", robots[0].advance)
        for fault, some in (("suspend", robots[:3]), ("kill", robots[3:])):
            for robot, place in zip(some, (3.3, 1.9, 2.0), strict=True):  # under the beam, and at two phases of a step
                while robot.pose[0] < place:
                    assert robot.runtime.running, robot.runtime.reason
                    robot.advance()
                robot.patience = 0.02
            served.signal(fault)
            advance(some, 35)
            served.signal("resume")
            assert [(robot.runtime.status, robot.mishap) for robot in some] == [("stopped", "")] * 3
            assert all(np.ptp(robot.run.robot.frames[-25:], axis=0)[:2].max() < 0.05 for robot in some)
