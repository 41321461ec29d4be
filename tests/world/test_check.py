import numpy as np
import pytest
import trimesh

from wayforge.contracts.robot import Body
from wayforge.world.check import check_scene
from wayforge.world.importers.scene_file import import_scene


def slab(x0, y0, x1, y1, top=0.0, bottom=-0.1):
    return trimesh.creation.box(bounds=[(x0, y0, bottom), (x1, y1, top)])


def ramp(rise):
    """From x = 8 to the east wall."""
    return trimesh.Trimesh([(8, 0, 0), (12, 0, rise), (12, 8, rise), (8, 8, 0)], [(0, 1, 2), (0, 2, 3)])


def around_a_hole(side):
    return [slab(0, 0, 9, 8), slab(9 + side, 0, 12, 8), slab(9, 0, 9 + side, 2), slab(9, 2 + side, 9 + side, 8)]


def hall(path, parts):
    """12 x 8 m."""
    walls = [slab(*rect, 2.5, -0.5) for rect in ((0, 0, 12, 0.1), (0, 7.9, 12, 8), (0, 0, 0.1, 8), (11.9, 0, 12, 8))]
    trimesh.util.concatenate([*walls, *parts]).export(path / "hall.obj")
    return path / "hall.obj"


WHOLE = slab(0, 0, 12, 8)


@pytest.mark.parametrize(
    ("parts", "flaw", "serious", "within"),
    [
        ([slab(0, 0, 8, 8), ramp(0.25)], "uneven", True, (8.5, 0, 12, 8)),
        ([slab(0, 0, 8, 8), ramp(-0.25)], "uneven", True, (8.5, 0, 12, 8)),
        ([slab(0, 0, 10.5, 8), slab(10.5, 0, 12, 8, -0.2, -0.3)], "uneven", True, (10.5, 0, 12, 8)),
        ([WHOLE, slab(3, 3, 5, 5, 0.15)], "uneven", False, (3, 3, 5, 5)),
        (around_a_hole(1), "holes", True, (9, 2, 10, 3)),
        (around_a_hole(0.13), "holes", False, (9, 2, 9.2, 2.2)),
        ([WHOLE, slab(7, 0, 7.1, 8, 2.5)], "disconnected", True, (7, 0, 12, 8)),
        ([WHOLE, slab(10, 0, 10.1, 7.6, 2.5)], "disconnected", False, (10, 0, 12, 8)),
    ],
)
def test_a_flaw_is_found_where_it_is(tmp_path, parts, flaw, serious, within):
    (finding,) = check_scene(import_scene(hall(tmp_path, parts), Body()), Body())
    assert (finding.flaw, finding.serious) == (flaw, serious)
    assert np.all(np.greater(finding.at, within[:2]) & np.less(finding.at, within[2:]))
    assert f"({finding.at[0]:.1f}, " in finding.message


def test_rugs_pillars_over_no_floor_and_lower_ground_outside_the_walls_are_no_flaws(tmp_path):
    parts = [*around_a_hole(1), slab(9, 2, 10, 3, 2.5, -2), slab(2, 2, 5, 5, 0.02), slab(-2, 0, 0, 8, -0.3, -0.4)]
    assert check_scene(import_scene(hall(tmp_path, parts), Body()), Body()) == []


def test_import_refuses_a_fault_unless_it_is_allowed(tmp_path, cli):
    command = "scene", "import", hall(tmp_path, around_a_hole(1)), "--out", tmp_path / "scene"
    assert "--allow holes" in cli(*command, status=2).stderr
    assert not (tmp_path / "scene").exists()
    assert "have no floor" in cli(*command, "--allow", "holes").stderr


@pytest.mark.parametrize("name", ["small_house", "small_warehouse"])
def test_real_scenes_pass(shared, name):
    scene = import_scene(shared / f"scenes/{name}/{name}.glb", Body())
    assert not any(finding.serious for finding in check_scene(scene, Body()))
