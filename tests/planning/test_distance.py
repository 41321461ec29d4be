import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import lsq_linear
from scipy.spatial.transform import Rotation

from wayforge.planning.astar import plan_route
from wayforge.planning.distance import FAR, DistanceField
from wayforge.planning.route import Route, headings
from wayforge.world.procedural.obstacles import Obstacle
from wayforge.world.solids import Voxels, box_distance
from wayforge.world.sources import open_scene

ROUTE, NOTHING = Route(np.array([(-1.0, 0), (1, 0)])), np.zeros((0, 3, 3))


def random_box(seed):
    """A box, its triangles, points near it, and their distances from it by constrained least squares."""
    rng = np.random.default_rng(seed)
    centre, half, yaw = rng.uniform(-0.2, 0.2, 3) + np.array([0, 0, 0.7]), rng.uniform(0.02, 0.3, 3), rng.uniform(-3, 3)
    turn, points = Rotation.from_euler("z", yaw).as_matrix(), centre + rng.uniform(-0.45, 0.45, (40, 3))
    truth = [np.linalg.norm(lsq_linear(turn, point - centre, (-half, half), "bvls").fun) for point in points]
    triangles = np.array(trimesh.creation.box(2 * half).triangles @ turn.T + centre)
    return np.array([[*centre, *half, yaw]]), triangles, points, np.minimum(truth, FAR)


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_the_field_matches_the_analytic_box(seed):
    box, triangles, points, truth = random_box(seed)
    outside = truth > 1e-9
    exact = DistanceField(Voxels.around(NOTHING, ROUTE.points, 1), box, ROUTE).distance(points)
    np.testing.assert_allclose(exact[outside], truth[outside], atol=1e-6)
    assert (exact[~outside] <= 0).all()
    # As a mesh it fills every voxel that it touches, so it is never farther, and at most a diagonal nearer.
    error = DistanceField(Voxels.around(triangles, ROUTE.points, 1), box[:0], ROUTE).distance(points) - truth
    assert error[outside].min() > -0.087 and error[outside].max() < 0.025


def test_guidance_points_away_from_a_solid_and_ends_at_the_corridor():
    field = DistanceField(Voxels.around(NOTHING, ROUTE.points, 1), np.array([[0, 0, 1.2, 0.1, 2, 0.1, 0]]), ROUTE)
    distance, away = field.sample(np.array([(0, 0.4, 1.0), (0, 0.6, 1.0)]))
    np.testing.assert_allclose(distance, [0.1, FAR], atol=1e-6)
    np.testing.assert_allclose(away, [(0, 0, -1), (0, 0, 0)], atol=1e-6)


def test_merged_boxes_fill_the_solid_voxels_and_no_others():
    voxels = Voxels.around(open_scene("home:2").mesh.triangles, np.array([(2.0, 2.0)]), 2)
    boxes, centres = voxels.boxes(), voxels.corner + 0.05 * (np.argwhere(np.ones_like(voxels.solid))[:, ::-1] + 0.5)
    np.testing.assert_array_equal(box_distance(boxes, centres, 0.1) < 0, voxels.solid.ravel())
    assert 0 < len(boxes) < voxels.solid.sum() / 10


def test_the_cost_of_eq_1_keeps_a_route_off_the_wall(hall_with):
    grid, ends = hall_with().course.grid, (np.array([1, 0.4]), np.array([9, 0.4]))
    assert plan_route(grid, *ends, 0.35)[:, 1].max() < 0.45
    assert plan_route(grid, *ends, 0.35, 12, 0.2)[:, 1].max() > 1


@pytest.mark.parametrize(("width", "turn"), [(0.42, np.pi / 2), (0.9, 0)])
def test_the_route_finds_the_middle_of_a_gap_and_turns_sideways_only_if_it_is_narrow(hall_with, width, turn):
    course = hall_with(Obstacle("crates", (5, 1.2, 0), width, 0.4, 1.8, 1.2, 0)).course
    route = course.plan(np.array([1, 2.0]), np.array([9, 2.0]))
    inside, facing = np.abs(route.points[:, 0] - 5) < 0.25, headings(route, course.clearance)
    np.testing.assert_allclose(route.points[inside, 1], 1.2, atol=0.03)
    np.testing.assert_allclose(np.abs(facing[inside]), turn, atol=0.12)
    np.testing.assert_array_equal(facing[[0, -1]], route.tangents[[0, -1]])
