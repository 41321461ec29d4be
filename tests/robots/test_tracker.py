import mujoco
import numpy as np
import onnx
import pytest
from scipy.spatial.transform import Rotation

from wayforge.contracts.errors import InputError
from wayforge.contracts.motion import moved
from wayforge.evaluation.tracking import run_drills
from wayforge.robots.g1 import features
from wayforge.robots.g1.config import BUNDLED, Gait, Humanoid
from wayforge.robots.g1.crouch import standing_frame
from wayforge.robots.g1.model import MIRROR_SIGNS, TWINS, bare_model, mirrored
from wayforge.robots.g1.noise import waver
from wayforge.robots.g1.robot import G1
from wayforge.robots.g1.tracker import open_tracker
from wayforge.tasks.drills import drill


def random_frames(count, seed=0):
    rng = np.random.default_rng(seed)
    turns = Rotation.from_euler("ZYX", rng.uniform(-1, 1, (count, 3)) * [np.pi, 0.5, 0.5]).as_quat(scalar_first=True)
    return np.hstack([rng.uniform(-0.3, 0.3, (count, 3)), turns, rng.uniform(-0.3, 0.3, (count, 29))])


def seen(frames, rates):
    cues = features.as_cues(features.landmarks(None), frames)
    return features.observe(cues[:1], rates[None], features.first_memory(cues[1:2]), cues[None, 2:], np.array([1]))[0]


def test_cues_agree_with_mujocos_kinematics():
    model, frames = bare_model(None), random_frames(20)
    data = mujoco.MjData(model)
    for frame, cues in zip(frames, features.as_cues(features.landmarks(None), frames), strict=True):
        data.qpos = frame
        mujoco.mj_kinematics(model, data)
        parts = data.body("pelvis"), data.site("left_sole"), data.site("right_sole"), data.geom("head_collision")
        for part, (*place, roll, pitch, heading) in zip(parts, cues[:24].reshape(4, 6), strict=True):
            tilt = Rotation.from_quat([roll / 2, pitch / 2, 0, np.sqrt(1 - (roll**2 + pitch**2) / 4)])
            np.testing.assert_allclose(place, part.xpos, atol=1e-9)
            np.testing.assert_allclose(
                (Rotation.from_euler("z", heading) * tilt).as_matrix().ravel(), part.xmat, atol=1e-6
            )


def test_features_ignore_where_the_robot_is_and_mirror_with_it():
    frames, rates = random_frames(25), np.random.default_rng(1).normal(size=32)
    plain, (order, signs) = seen(frames, rates), features.MIRROR
    np.testing.assert_allclose(seen(moved(np.array([40, -7, 2.5]), frames), rates), plain, atol=1e-4)
    flipped = np.concatenate([rates[:3] * [-1, 1, -1], rates[3:][TWINS] * MIRROR_SIGNS])
    np.testing.assert_allclose(seen(mirrored(frames), flipped), plain[order] * signs, atol=1e-3)


def test_noise_has_the_stated_size_and_jumps_only_between_chunks():
    still, rng = np.tile(standing_frame(None, Gait()), (200, 25, 1)), np.random.default_rng(0)
    steps = np.arange(200 * 25).reshape(200, 25)
    errors = (waver(still, steps, np.full(200, 0.05), np.ones(200, int), rng) - still)[..., 7:]
    assert errors.std() == pytest.approx(0.05, rel=0.05)
    assert (errors[1:, 0] - errors[:-1, -1]).std() > 3 * np.diff(errors, axis=1).std()


def test_a_shove_gives_its_impulse():
    robot = G1(None, np.zeros((0, 7)), standing_frame(None, Gait()) + 5 * np.eye(36)[2], open_tracker())
    robot.shove(0.1, 0.2, np.array([0, 200.0, 0]))
    robot.execute(robot.frames[0][None], 0.4)
    mujoco.mj_forward(robot.model, robot.data)
    mujoco.mj_subtreeVel(robot.model, robot.data)
    assert 33.34 * robot.data.subtree_linvel[1, 1] == pytest.approx(200 * 0.2, rel=0.03)


@pytest.mark.parametrize("skill", ["walk", "turn", "side-step", "crouch", "step over"])
def test_the_bundled_tracker_performs_each_skill_clean_and_noisy(skill):
    clean, noisy, _ = run_drills([None], Humanoid(), skill, range(1), "validation", 0)
    assert not (clean["fell"] or clean["touched"] or noisy["fell"] or noisy["touched"])
    assert clean["foot_error"] < 0.03 and clean["foot_error"] < noisy["foot_error"] < 0.05


def test_it_stays_upright_when_its_reference_stops_in_mid_stride():
    frames = drill("walk", Humanoid(), np.random.default_rng(0)).frames
    for last in range(90, 114, 4):
        robot = G1(None, np.zeros((0, 7)), frames[0], open_tracker())
        robot.execute(frames[:last], 6)
        assert not robot.fell and np.linalg.norm(robot.frames[-1][:2] - frames[last, :2]) < 0.3


def test_the_file_is_small_carries_its_terms_and_a_newer_one_is_refused(tmp_path):
    model = onnx.load(BUNDLED)
    assert BUNDLED.stat().st_size < 3e6 and "research only" in model.doc_string
    model.metadata_props[0].value = "2"
    onnx.save(model, tmp_path / "newer.onnx")
    with pytest.raises(InputError, match="has format 2"):
        open_tracker(str(tmp_path / "newer.onnx"))
    del model.metadata_props[0]
    onnx.save(model, tmp_path / "other.onnx")
    with pytest.raises(InputError, match="neither a tracker"):
        open_tracker(str(tmp_path / "other.onnx"))
