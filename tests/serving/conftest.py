import numpy as np
import pytest
import torch

from wayforge.contracts.robot import Body
from wayforge.evaluation.benchmark import draw_episodes
from wayforge.rollout.terms import Terms
from wayforge.tasks.site import open_site
from wayforge_serving.loading import load_fast
from wayforge_serving.simulated import SimulatedDisc


@pytest.fixture(autouse=True, scope="module")
def _threads_restored():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def laptop(references):
    return load_fast(references["laptop"], "cpu")


@pytest.fixture(scope="session")
def disc():
    """A factory of simulated planar robots that have set off, and of their goals in the world."""

    def make(policy, number=0, **options):
        (episode,) = draw_episodes(["home:2"], 9, 0, Body(), range(number, number + 1))
        robot = SimulatedDisc(policy, open_site("home:2", Body()), episode, Terms(), **options)
        (x, y), yaw = np.subtract(episode.goal, episode.start[:2]), episode.start[2]
        robot.runtime.start((x * np.cos(yaw) + y * np.sin(yaw), y * np.cos(yaw) - x * np.sin(yaw)))
        return robot, np.array(episode.goal)

    return make
