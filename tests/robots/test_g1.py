import subprocess
import sys

import mujoco
import numpy as np
import pytest

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.motion import moved
from wayforge.render.renderer import Renderer
from wayforge.robots.g1.appearance import head_views, photograph
from wayforge.robots.g1.config import Gait, Humanoid
from wayforge.robots.g1.crouch import standing_frame
from wayforge.robots.g1.model import bare_model, joints, read_spec
from wayforge.robots.g1.robot import G1
from wayforge.robots.g1.tracker import open_tracker
from wayforge.rollout.demonstration import Demonstration
from wayforge.rollout.pet import attempt
from wayforge.rollout.terms import Terms, Variation
from wayforge.world.procedural.obstacles import Obstacle


class Stiff:
    """Joint PD alone, which knows nothing of balance."""

    stiffness, damping = np.full(29, 5000.0), np.full(29, 20.0)

    def follow(self, reference):
        self.reference = reference

    def targets(self, step, state, rates):
        return self.reference[step, 7:]


def test_only_limited_motors_and_contacts_move_the_robot():
    high = standing_frame(None, Gait()) + 5 * np.eye(36)[2]
    robot, bent = G1(None, np.zeros((0, 7)), high, Stiff()), high.copy()
    bent[7 + np.array(joints("knee", "wrist_yaw"))] = 1.6
    robot.execute(bent[None], 0.02)
    np.testing.assert_allclose(robot.data.actuator_force[joints("left_knee", "left_wrist_yaw")], [139, 5])
    robot.execute(bent[None], 0.48)
    mujoco.mj_forward(robot.model, robot.data)
    mujoco.mj_subtreeVel(robot.model, robot.data)
    assert robot.data.subtree_linvel[1, 2] == pytest.approx(-9.81 * 0.5, abs=0.15)
    assert (robot.model.nu, robot.model.neq) == (29, 0)
    assert robot.model.body_mass.sum() == pytest.approx(33.34, abs=0.01)


def test_a_motion_that_the_tracker_cannot_balance_is_rejected_as_a_fall(hall_with, monkeypatch):
    monkeypatch.setattr("wayforge.rollout.traversal.open_tracker", lambda path, mjcf: Stiff())
    monkeypatch.setattr(Stiff, "stiffness", np.full(29, 30.0))
    around = hall_with()
    assert attempt(around.course.site, around.episode, Humanoid(), Terms(), Variation()).reason == "fall"


@pytest.mark.parametrize(
    ("name", "level", "depth"), [("pipe", 0.1, 0.1), ("crates", 0.44, 0.4), ("hanging lamp", 1.05, 0.2)]
)
@pytest.mark.parametrize("tracker", [None, "twist2"])
def test_each_behaviour_is_executed_and_the_label_is_the_reference(hall_with, request, tracker, name, level, depth):
    around, robot = (
        hall_with(Obstacle(name, (3.5, 1.5, 0), level, depth, 1.5, 1.5, 0), yaw=1.0),
        Humanoid(tracker=tracker and request.getfixturevalue(tracker)),
    )
    shown = attempt(around.course.site, around.episode, robot, Terms(), Variation())
    assert isinstance(shown, Demonstration), shown
    frames = around.reference(robot).frames
    labels = moved(np.array(around.episode.start), shown.columns["action"].reshape(-1, 36))
    np.testing.assert_allclose(labels[: len(frames) - 1], frames[1:], atol=1e-9)


def test_a_wall_is_solid_under_physics(hall_with):
    frames = hall_with().reference(Humanoid()).frames
    robot = G1(None, np.array([[3, 1.5, 1, 0.05, 1.5, 1, 0]]), frames[0], open_tracker())
    robot.execute(frames, 8)
    assert 0 in robot.touches and np.array(robot.frames)[:, 0].max() < 3


def test_the_cameras_bend_with_the_torso_and_see_the_robots_own_feet(hall_with):
    rig, renderer = (
        Rig((Camera("down", pitch=1.2, elevation=1.25, fov=1.6, centre_row=0.5),), 96, 96),
        Renderer(hall_with().course.scene),
    )
    frames = moved(np.array([5, 1.5, 0]), np.tile(bare_model(None).qpos0, (2, 1)))
    frames[1, 7 + joints("waist_pitch")[0]] = 0.3
    views = head_views(None, rig, frames, rig.mounts, np.ones((2, 1, 3)))
    np.testing.assert_allclose(views.positions[0], (5.086, 1.5, 1.25), atol=0.002)
    np.testing.assert_allclose(-np.arcsin(views.axes[:, 2, 2]), (1.2, 1.5))
    covered = (photograph(None, renderer, views, frames)[1, 0] != renderer.rgb(views)[1]).any(-1)
    toe = (np.array([5.09, 1.618, 0.02]) - views.positions[1]) @ views.axes[1]
    u, v = (toe[:2] / toe[2] * rig.intrinsics[0, 0] + 48).astype(int)
    assert covered[v, u] and not covered[:12].any()


def test_a_wrong_model_or_tracker_is_named(tmp_path):
    (tmp_path / "ball.xml").write_text(
        "<mujoco><worldbody><body><freejoint/><geom size='1'/></body></worldbody></mujoco>"
    )
    (tmp_path / "cut.onnx").write_bytes(b"\x08\x07\x12")
    for opener, name, message in (
        (read_spec, "ball.xml", "not a 29-joint G1"),
        (read_spec, "none.xml", "cannot read"),
        (open_tracker, "cut.onnx", "not a whole ONNX"),
        (open_tracker, "none.onnx", "no file"),
    ):
        with pytest.raises(InputError, match=message):
            opener(str(tmp_path / name))


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    program = "from wayforge.robots.g1.tracker import open_tracker; open_tracker('none.onnx')"
    result = subprocess.run(
        [sys.executable, "-c", program], env={"HOME": str(tmp_path)}, capture_output=True, text=True
    )
    assert "no file" in result.stderr and not list(tmp_path.iterdir())
