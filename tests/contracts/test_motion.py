import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from wayforge.contracts.motion import euler, moved, resample


def rotation(frames):
    return Rotation.from_quat(frames[..., 3:7], scalar_first=True)


@given(st.integers(0, 10**6))
def test_moving_a_frame_is_a_rigid_turn_about_the_vertical(seed):
    rng = np.random.default_rng(seed)
    frames, pose = rng.normal(size=(4, 36)), rng.normal(size=3)
    frames[:, 3:7] /= np.linalg.norm(frames[:, 3:7], axis=1, keepdims=True)
    result, turn = moved(pose, frames), Rotation.from_euler("z", pose[2])
    np.testing.assert_allclose(result[:, :3], turn.apply(frames[:, :3]) + np.array([*pose[:2], 0]), atol=1e-9)
    np.testing.assert_allclose(rotation(result).as_matrix(), (turn * rotation(frames)).as_matrix(), atol=1e-9)
    np.testing.assert_allclose(euler(frames[:, 3:7]), rotation(frames).as_euler("xyz"), atol=1e-9)


def test_resampling_takes_the_short_way_round_and_holds_the_last_frame():
    frames = np.zeros((2, 36))
    frames[0, 3], frames[1, 3:8] = 1, (-np.cos(0.1), 0, 0, -np.sin(0.1), 1)
    half, late = resample(frames, np.array([1 / 60, 9]))
    np.testing.assert_allclose([rotation(half).as_rotvec()[2], half[7], late[7]], [0.1, 0.5, 1])
