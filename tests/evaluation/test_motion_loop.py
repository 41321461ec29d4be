from dataclasses import replace

import numpy as np
import pytest

from wayforge.contracts.frames import between
from wayforge.contracts.motion import MotionChunk, moved
from wayforge.evaluation.motion_controls import controlled
from wayforge.evaluation.traversals import run_traversals
from wayforge.robots.g1.config import Humanoid
from wayforge.rollout.terms import Terms
from wayforge.world.procedural.obstacles import Obstacle

BEAM = Obstacle("hanging lamp", (3.5, 1.5, 0), 1.15, 0.2, 1.5, 1.5, 0)


class Replay:
    """Gives a reference in the odometry frame, as a policy would."""

    rig = None

    def __init__(self, around):
        self.frames = moved(between(np.array(around.episode.start), np.zeros(3)), around.reference(Humanoid()).frames)

    def act(self, observations, states):
        rests = [self.frames[round(30 * seen.time) :] for seen in observations]
        return [MotionChunk(rest[:37], len(rest) <= 15) for rest in rests]


class Waver:
    """Raises its right wrist by another 0.1 rad in each chunk, from the chunk's first frame on."""

    def __init__(self):
        self.rig, self.seen = None, []

    def act(self, observations, states):
        self.seen.append(observations[0])
        frames = np.tile(observations[0].committed[0], (37, 1))
        frames[:, -1] = 0.1 * len(self.seen)
        return [MotionChunk(frames, len(self.seen) == 4)]


@pytest.mark.parametrize("latency", [100, 300])
def test_the_old_chunk_runs_until_the_new_one_arrives(hall_with, latency):
    policy = Waver()
    (record,) = run_traversals(policy, [hall_with().episode], Humanoid(physics=False), Terms(motion_latency=latency))
    wrist, ticks = np.array(record["path"])[:, -1], latency // 100
    np.testing.assert_allclose(wrist[10 + ticks : 12 + ticks], (0.2, 0.3), atol=1e-3)
    np.testing.assert_allclose(policy.seen[2].committed[:, -1], np.full(1 + 3 * ticks, 0.2))
    assert record["seam_jump"] == pytest.approx(0.1 * 30 / 29, rel=1e-3)


@pytest.mark.parametrize(("control", "physics"), [(None, True), ("planar", True), ("planar", False)])
def test_the_planar_variant_keeps_the_path_and_loses_the_crouch(hall_with, control, physics):
    around = hall_with(BEAM, yaw=1.0)
    (record,) = run_traversals(
        *controlled(control, Replay(around), [around.episode], Humanoid(physics=physics)), Terms()
    )
    assert (record["ducked"], record["cr"]) == (not control, bool(control))
    clear = hall_with(yaw=1.0)
    (record,) = run_traversals(*controlled(control, Replay(clear), [clear.episode], Humanoid(physics=physics)), Terms())
    assert record["untouched"] and record["ne"] < 0.3


def test_the_misleading_controls_change_only_what_they_say(hall_with):
    plain, low = (
        hall_with().episode,
        replace(hall_with(Obstacle("plank", (2, 1.5, 0), 0.1, 0.1, 1, 1, 0), BEAM).episode, instruction="Duck."),
    )
    assert controlled("no-beam", None, [plain, low], None)[1] == [replace(low, obstacles=low.obstacles[:1], own=(0,))]
    swapped = [replace(plain, instruction="Duck."), replace(low, instruction="Walk.")]
    assert controlled("other-instruction", None, [plain, low], None)[1] == swapped
