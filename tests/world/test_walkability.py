import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapely import LineString, MultiPoint, Point, box

from wayforge.world.footprint import tops
from wayforge.world.procedural.kinds import KINDS
from wayforge.world.sources import open_scene
from wayforge.world.walkability import CLEARANCE_CAP

seeds = st.integers(0, 10_000)
FINGERPRINTS = [
    "da123dfffaaa0e62",
    "0ea277ca31af13ce",
    "2796c98ab68263b7",
    "2cd1a12d14d8e279",
    "2f2deb0727a30cdf",
    "436cf86dd6b7441f",
]


@given(seeds)
def test_clearance_is_the_true_distance_to_the_squares(random_grid, seed):
    grid, obstacles = random_grid(seed)
    centres = grid.to_world(np.random.default_rng(seed).integers(24, size=(20, 2)) + 0.5)
    truth = [obstacles.distance(Point(centre)) for centre in centres]
    np.testing.assert_allclose(
        np.minimum(grid.clearance(centres), CLEARANCE_CAP), np.minimum(truth, CLEARANCE_CAP), atol=1e-4
    )


@given(seeds)
def test_a_sweep_is_clear_exactly_when_it_keeps_its_radius(random_grid, seed):
    grid, obstacles = random_grid(seed, density=0.03)
    rng = np.random.default_rng(seed)
    for _ in range(40):
        start, radius = rng.uniform(0, 24, 2), rng.uniform(0, 2) * grid.resolution
        ends = grid.to_world(np.array([start, start + rng.normal(0, 3, 2)]))
        assert grid.sweeps_clear(*ends, radius) == (obstacles.distance(LineString(ends)) >= radius)


@given(seeds)
def test_a_triangle_marks_exactly_the_cells_that_it_touches(seed):
    triangle = np.random.default_rng(seed).uniform(0, 2, (1, 3, 3))
    shadow = MultiPoint(triangle[0, :, :2]).convex_hull
    truth = [[shadow.intersects(box(i / 5, j / 5, (i + 1) / 5, (j + 1) / 5)) for i in range(10)] for j in range(10)]
    np.testing.assert_array_equal(np.isfinite(tops(triangle, np.zeros(2), 0.2, (10, 10), -1.0, 3.0)), truth)


@pytest.mark.parametrize("kind", ["home", "office"])
def test_generated_buildings_are_furnished_and_nearly_all_connected(kind):
    scenes = [open_scene(f"{kind}:{seed}") for seed in range(20)]
    assert len({scene.fingerprint for scene in scenes}) == 20
    assert all(len(scene.rooms) >= 3 and len({item.name for item in scene.objects}) >= 6 for scene in scenes)
    grids = [scene.walkability(0.8) for scene in scenes]
    assert np.mean([grid.largest_space(0.2) / ((grid.room * 0.05 > 0.2).sum() * 0.05**2) for grid in grids]) > 0.95


def test_a_seed_names_the_same_scene_in_every_release():
    """Stored datasets and episode files refer to generated scenes by seed. A new generator needs a new kind."""
    assert [open_scene(f"{kind}:7").fingerprint for kind in KINDS] == FINGERPRINTS
