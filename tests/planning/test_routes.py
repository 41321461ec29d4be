import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from shapely import LineString, STRtree, box

from wayforge.contracts.errors import InputError
from wayforge.planning.astar import CLEARANCE_WEIGHT, COMFORT, plan_route, route_length
from wayforge.planning.field import CostField
from wayforge.world.importers.maps import read_movingai
from wayforge.world.walkability import OCCUPIED, Walkability


def octile_distances(free, source):
    """Scipy's shortest paths, with no corner cutting."""
    side, graph = len(free), sparse.lil_matrix((free.size, free.size))
    for j, i in np.argwhere(free):
        for dj, di in ((0, 1), (1, 0), (1, 1), (1, -1)):
            if j + dj < side and 0 <= i + di < side and free[j + dj, i + di] and free[j + dj, i] and free[j, i + di]:
                graph[j * side + i, (j + dj) * side + i + di] = np.hypot(dj, di)
    return dijkstra(graph.tocsr(), directed=False, indices=source[0] * side + source[1]).reshape(free.shape)


@given(st.integers(0, 10_000), st.sampled_from([0, 0.2, 0.45]))
def test_a_route_exists_when_scipy_finds_one_is_no_longer_and_touches_nothing(random_grid, seed, radius):
    grid, obstacles = random_grid(seed, density=0.3)
    cells = np.random.default_rng(seed).choice(np.argwhere(grid.cells == 0), 2, replace=False)
    optimum = octile_distances(grid.cells == 0, cells[0])[tuple(cells[1])] * grid.resolution
    ends, radius = grid.to_world(cells[:, ::-1] + 0.5), radius * grid.resolution
    if np.isinf(optimum):
        with pytest.raises(InputError, match="unreachable"):
            plan_route(grid, *ends, radius)
        return
    route = plan_route(grid, *ends, radius)
    np.testing.assert_allclose(route[[0, -1]], ends)
    assert route_length(route) <= optimum + 1e-9
    assert obstacles.distance(LineString(route)) > max(radius - 1e-9, 0)


@pytest.mark.parametrize("scenario", ["Berlin_0_256.map.scen", "random-32-32-10-random-1.scen"])
def test_every_movingai_route_is_clear_and_within_the_listed_optimum(shared, scenario):
    rows = [line.split() for line in (shared / "grids" / scenario).read_text().splitlines()[1:]]
    text = (shared / "grids" / rows[0][1]).read_text().splitlines()[4:]
    squares = STRtree(
        [
            box(x, len(text) - y - 1, x + 1, len(text) - y)
            for y, row in enumerate(text)
            for x, cell in enumerate(row)
            if cell != "."
        ]
    )
    grid = read_movingai(shared / "grids" / rows[0][1])
    for *_, x0, y0, x1, y1, optimum in rows:
        ends = np.array([(int(x) + 0.5, len(text) - int(y) - 0.5) for x, y in ((x0, y0), (x1, y1))])
        route = plan_route(grid, *ends, 0.2)
        assert route_length(route) <= 1.02 * float(optimum)
        assert not len(squares.query(LineString(route), "dwithin", 0.2 - 1e-9))


def test_descending_the_field_costs_what_a_star_with_clearance_does():
    cells = np.zeros((160, 240), np.uint8)
    cells[:110, 80:84] = cells[50:, 160:164] = OCCUPIED
    grid, start, goal = Walkability(cells, 0.05, np.zeros(3)), np.array([1.0, 1.0]), np.array([11.0, 7.0])

    def cost(route):
        gaps = grid.clearance(route[1:]) - 0.2
        return np.linalg.norm(np.diff(route, axis=0), axis=1) @ (
            1 + CLEARANCE_WEIGHT * np.maximum(1 - gaps / COMFORT, 0) ** 2
        )

    descent, arrives = CostField(grid, goal, 0.2, CLEARANCE_WEIGHT, 20).descend(start, 40)
    assert arrives
    assert grid.clearance(descent).min() > 0.45
    assert 0.92 < cost(descent) / cost(plan_route(grid, start, goal, 0.2, CLEARANCE_WEIGHT)) < 1.01


def test_the_command_plans_and_names_an_unreachable_goal(tmp_path, cli):
    (tmp_path / "a.map").write_text("type octile\nheight 2\nwidth 5\nmap\n...@.\n...@.\n")
    cli("scene", "import", tmp_path / "a.map", "--out", tmp_path)
    planned = json.loads(cli("scene", "plan", tmp_path, "--start", 0.5, 0.5, "--goal", 2.5, 0.5, "--json").stdout)
    assert planned == {"length_m": 2, "path": [[0.5, 0.5], [2.5, 0.5]]}
    assert "unreachable" in cli("scene", "plan", tmp_path, "--start", 0.5, 0.5, "--goal", 4.5, 0.5, status=2).stderr
    assert "off the map" in cli("scene", "plan", tmp_path, "--start", -3, 0.5, "--goal", 4.5, 0.5, status=2).stderr
