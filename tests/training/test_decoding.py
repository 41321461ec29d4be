"""The two penalties, on a slow system that always prefers to go straight ahead."""

import numpy as np
import pytest

from wayforge.contracts.cameras import Rig
from wayforge.contracts.policy import Decision, EpisodeState, Observation
from wayforge.contracts.robot import Body
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.slow_fast.policy import SlowFastPolicy


@pytest.mark.parametrize(
    ("passed", "goal", "carries_on"),
    [
        (range(-10, 0), 5, True),
        (range(-3, 0), -5, True),
        (range(-10, 0), -12, False),
        ([0, 0, 1, 2, 1], 5, False),
    ],
    ids=["approaching", "a usual detour", "a long retreat", "back where it chose this way"],
)
def test_the_robot_keeps_its_way_unless_that_led_nowhere(passed, goal, carries_on):
    policy, chosen = SlowFastPolicy(SlowFastConfig(), Rig(), Body()), []
    bearings = policy.slow.vocabulary.direction_bearings

    def decide(given, reluctance):
        chosen.append(bearings[np.argmax(2 * np.cos(bearings) - reluctance[0])])
        return np.zeros((1, 3))

    def at(x):
        return Observation(0, np.zeros((3, 64, 96, 3), np.uint8), np.array([x, 0.0, 0]), np.array([goal, 0.0]))

    policy.slow.decide = decide
    policy.reason([at(0)], [EpisodeState(0, [Decision(at(x), np.array([1, 0.5, 0.5])) for x in passed])])
    assert (abs(chosen[0]) < 0.1) == carries_on
