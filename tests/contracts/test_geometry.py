import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from wayforge.contracts.cameras import UNSEEN, Camera, Rig, optical_axes
from wayforge.contracts.frames import between, compose

poses = st.tuples(st.floats(-50, 50), st.floats(-50, 50), st.floats(-3.1, 3.1)).map(np.array)


def matrix(pose):
    x, y, yaw = pose
    return np.array([[np.cos(yaw), -np.sin(yaw), x], [np.sin(yaw), np.cos(yaw), y], [0, 0, 1]])


@given(poses, poses)
def test_poses_compose_as_their_matrices_do(one, other):
    np.testing.assert_allclose(matrix(compose(one, other)), matrix(one) @ matrix(other), atol=1e-9)
    np.testing.assert_allclose(matrix(between(one, other)), np.linalg.inv(matrix(one)) @ matrix(other), atol=1e-9)


@given(st.floats(-3, 3), st.floats(-1.5, 1.5))
def test_optical_axes_are_the_body_axes_turned_by_yaw_then_pitch(yaw, pitch):
    turned = Rotation.from_euler("ZY", [yaw, pitch]).apply([(0, -1, 0), (0, 0, -1), (1, 0, 0)])
    np.testing.assert_allclose(optical_axes(np.array([yaw, pitch])).T, turned, atol=1e-12)


def test_a_ground_point_lands_where_the_pinhole_formula_puts_it():
    rig = Rig((Camera("front", elevation=1.0, fov=np.pi / 2, centre_row=0.5),), 200, 100)
    np.testing.assert_allclose(rig.pixels_of(np.array([[4.0, 1.0]])), [[0, 75 / 200, 75 / 100]])


@given(st.floats(-3.14, 3.14), st.floats(0.1, 7), st.floats(0, 0.4))
def test_a_pixel_gives_back_its_point_or_at_least_its_bearing(angle, distance, pitch):
    rig = Rig((Camera("left", 1.5, pitch), Camera("front", 0, pitch)))
    direction = np.array([[np.cos(angle), np.sin(angle)]])
    pixel = rig.pixels_of(distance * direction)
    np.testing.assert_allclose(
        rig.ground_points(pixel), direction * (1 if pixel[0, 0] == UNSEEN else distance), atol=1e-6
    )


def test_only_a_symmetric_rig_can_be_mirrored():
    assert Rig().mirror.tolist() == [2, 1, 0]
    assert Rig((Camera("front"), Camera("left", 1.5))).mirror is None


@pytest.mark.parametrize("fields", [{"fov": 110}, {"yaw": 90}, {"pitch": 15}])
def test_angles_in_degrees_are_refused(fields):
    with pytest.raises(ValueError, match="radians"):
        Camera("front", **fields)
