"""Reference motions, checked through MuJoCo's own kinematics and collisions."""

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely import affinity, box

from wayforge.planning.distance import DistanceField
from wayforge.robots.g1.appearance import link_poses
from wayforge.robots.g1.config import Editing, Gait, Humanoid, StepOver
from wayforge.robots.g1.crouch import standing_frame
from wayforge.robots.g1.flaws import find_flaws
from wayforge.robots.g1.footholds import step_over
from wayforge.robots.g1.gait import Walk
from wayforge.robots.g1.ik import Solver
from wayforge.robots.g1.model import bare_model, joints, world_model
from wayforge.tasks.clutter import LEVELS
from wayforge.world.procedural.obstacles import Obstacle


def walk(*stretches):
    """Two seconds of each command."""
    return Walk(np.zeros(3), np.repeat(np.array(stretches, float), 100, axis=0), Gait())


def soles(frames):
    positions, rotations = link_poses(None, frames)
    feet = [bare_model(None).body(f"{side}_ankle_roll_link").id for side in ("left", "right")]
    corners = np.array([(-0.05, 0.025, -0.035), (0.13, -0.025, -0.035)])
    return positions[:, feet, None] + np.einsum("tfij,cj->tfci", rotations[:, feet], corners)


def flaws(around, **editing):
    reference = around.reference(Humanoid(editing=Editing(**editing)))
    return find_flaws(world_model(None, around.boxes), reference.frames, reference.stance)


def test_the_gait_starts_turns_side_steps_and_stops_without_sliding():
    stroll = walk((0.5, 0, 0), (0, 0, np.pi / 4), (0, -0.2, 0))
    targets = stroll.targets(stroll.steps())
    frames = Solver(bare_model(None), targets).project()[0]
    heels_and_toes, down = soles(frames), targets.stance[1:] & targets.stance[:-1]
    assert np.abs(np.diff(heels_and_toes, axis=0)[down]).max() < 1e-3
    assert np.abs(heels_and_toes[targets.stance][..., 2]).max() < 1e-3
    assert targets.stance.any(1).all() and heels_and_toes[..., 2].max() > 0.04
    np.testing.assert_allclose(frames[-1, :2], (1.4, 0), atol=0.05)
    assert 2 * np.arctan2(frames[-1, 6], frames[-1, 3]) == pytest.approx(np.pi / 2, abs=0.02)
    assert np.abs(np.diff(frames[[0, 1, -2, -1]], axis=0)[[0, 2]]).max() < 0.01
    hip, shoulder = (frames[20:75, 7 + joints(f"left_{name}_pitch")[0]] for name in ("hip", "shoulder"))
    assert np.corrcoef(hip, shoulder)[0, 1] < -0.5


@settings(max_examples=25)
@given(st.floats(2.5, 3.5), st.floats(0.05, 0.15), st.floats(0.04, 0.15), st.floats(-0.25, 0.25))
def test_eq_6_holds_for_random_bars(hall_with, x, top, depth, skew):
    around, config = hall_with(Obstacle("plank", (x, 1.5, skew), top, depth, 1, 1, 0)), StepOver()
    stroll = Walk(np.array([1, 1.5, 0]), np.tile([0.5, 0, 0], (500, 1)), Gait())
    steps = step_over(stroll, DistanceField(around.voxels, around.course.boxes, around.route), config)
    holds, bar, spare = (
        stroll.footholds(steps),
        affinity.rotate(box(x - depth / 2, 0.5, x + depth / 2, 2.5), skew, use_radians=True),
        [],
    )
    for number in range(2, len(steps)):
        soles = stroll.swing(holds[number - 2], holds[number], steps[number], np.linspace(0, 1, 60))
        over = [z for u, v, z, *_ in soles if bar.intersects(box(u - 0.105, v - 0.04, u + 0.105, v + 0.04))]
        spare += [min(over) - top] if over else []
    wanted = np.array([config.leading.clearance, config.trailing.clearance])
    assert (np.array(spare) >= wanted - 1e-6).all() and (np.array(spare) < wanted + 0.08).all()
    np.testing.assert_array_equal(steps[:3], stroll.steps()[:3])
    np.testing.assert_array_equal(steps[-4:], stroll.steps()[-4:])


@pytest.mark.parametrize(
    "obstacles",
    [
        [("plank", 3.0, 0.15, 0.12)],
        [("pipe", 3.0, 0.1, 0.1), ("plank", 3.95, 0.08, 0.05)],
        [("hanging shelf", 3.5, 1.0, 0.4)],
        [("curtain", 3.5, 1.2, 0.02)],
    ],
)
def test_editing_clears_what_the_plain_gait_hits(hall_with, obstacles):
    around = hall_with(
        *(Obstacle(name, (x, 1.5, 0.1), level, depth, 1.2, 1.2, 0) for name, x, level, depth in obstacles)
    )
    edited = flaws(around)
    assert edited.first_touch is None
    assert max(edited.slide.max(), edited.sinking.max()) < 0.005 and not edited.beyond_limits.any()
    assert flaws(around, enabled=False).first_touch


@pytest.mark.parametrize(("preset", "beam", "bends"), [("com-drop", 1.2, False), ("waist-only", 1.24, True)])
def test_the_other_crouches_duck_in_their_own_way(hall_with, preset, beam, bends):
    around = hall_with(Obstacle("barrier", (3.5, 1.5, 0), beam, 0.1, 1.2, 1.2, 0))
    frames = around.reference(Humanoid(editing=Editing(crouch=preset))).frames
    assert flaws(around, crouch=preset).first_touch is None
    assert (frames[:, 7 + joints("waist_pitch")[0]].max() > 0.4) == bends == (frames[:, 2].min() > 0.62)


def test_the_widest_gap_is_too_narrow_to_face_forward_and_the_narrowest_is_sidled(hall_with):
    narrowest, widest = (hall_with(Obstacle("crates", (3.5, 1.5, 0), gap, 0.6, 1.5, 1.5, 0)) for gap in LEVELS["sidle"])
    assert flaws(narrowest).first_touch is None
    model = world_model(None, widest.course.boxes)
    data = mujoco.MjData(model)
    data.qpos = standing_frame(None, Gait())
    for offset in np.linspace(-0.1, 0.1, 21):
        data.qpos[:2] = 3.5, 1.5 + offset
        mujoco.mj_forward(model, data)
        assert set(data.contact.geom.ravel()) & {1, 2, 3, 4}


def test_the_field_draws_the_arms_in_from_a_close_wall(hall_with):
    around = hall_with(Obstacle("crates", (3.5, 1.5, 0), 0.7, 0.6, 1.5, 1.5, 0))
    wrists = [bare_model(None).body(f"{side}_wrist_yaw_link").id for side in ("left", "right")]
    spans = []
    for enabled in (True, False):
        frames = around.reference(Humanoid(editing=Editing(enabled=enabled))).frames
        spans.append(np.ptp(link_poses(None, frames[np.abs(frames[:, 0] - 3.5) < 0.1])[0][:, wrists, 1], axis=1).mean())
    assert spans[0] < spans[1] - 0.01
