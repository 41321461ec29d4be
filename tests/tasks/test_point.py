import math

import numpy as np
import pytest
from shapely import LineString, box

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import to_world
from wayforge.contracts.robot import Body
from wayforge.evaluation.benchmark import draw_episodes
from wayforge.render.renderer import rig_views
from wayforge.tasks.episodes import sample_episodes
from wayforge.tasks.expert import Expert
from wayforge.tasks.site import Ground, Site
from wayforge.tasks.splits import SPLITS, SceneSet
from wayforge.world.extrusion import extrude
from wayforge.world.scene import save_scene
from wayforge.world.walkability import Walkability

SOURCES = SceneSet(generated=10).sources("validation", 5)


def test_episodes_are_not_trivial():
    episodes = draw_episodes(SOURCES, 30, 0, Body())
    assert all(
        3 <= episode.geodesic <= 20 and episode.geodesic >= 1.1 * math.dist(episode.start[:2], episode.goal)
        for episode in episodes
    )
    assert sum(episode.geodesic >= 12 for episode in episodes) >= 10
    assert sum(episode.geodesic >= 1.5 * math.dist(episode.start[:2], episode.goal) for episode in episodes) >= 10
    assert np.ptp([episode.start[2] for episode in episodes]) > 5
    assert draw_episodes(SOURCES, 30, 0, Body(), range(7, 11)) == episodes[7:11]


def test_splits_share_no_scene_even_across_seeds():
    names = [name for split in SPLITS for seed in range(4) for name in SceneSet(generated=50).sources(split, seed)]
    assert len(set(names)) == len(names)


def test_a_hall_with_one_post_gives_episodes_that_the_post_is_in_the_way_of(tmp_path):
    cells = np.zeros((14, 14), np.uint8)
    cells[7, 7] = 2
    save_scene(extrude("hall", Walkability(cells, 0.4, np.zeros(3))), tmp_path)
    for episode in sample_episodes(Site(str(tmp_path), Body()), range(6), 0):
        assert box(2.8, 2.8, 3.2, 3.2).distance(LineString([episode.start[:2], episode.goal])) < 0.2


def test_an_empty_hall_is_refused_for_having_no_real_route(tmp_path):
    save_scene(extrude("hall", Walkability(np.zeros((100, 100), np.uint8), 0.05, np.zeros(3))), tmp_path)
    with pytest.raises(InputError, match="no route"):
        sample_episodes(Site(str(tmp_path), Body()), range(1), 0)


def test_the_camera_really_sees_the_floor_at_each_affordance_pixel():
    rig, checked = Rig(width=384, height=256), 0
    for episode in draw_episodes(SOURCES, 20, 0, Body()):
        site, pose = Site(episode.scene, Body()), np.array(episode.start)
        point = Expert(site, np.array(episode.goal)).advise(pose)[1]
        assert np.linalg.norm(point) <= 3.01
        assert site.grid.clearance(to_world(pose, point[None]))[0] > 0.2
        ((view, u, v),) = pixel = rig.pixels_of(point[None])
        if view >= 0:
            depth = site.renderer.render(rig_views(rig, pose[None])).depth[int(view), int(v * 256), int(u * 384)]
            assert abs(0.65 + depth * rig.rays(pixel)[0, 2]) < 0.04
            checked += 1
    assert checked >= 10


def test_a_pixel_on_a_wall_has_no_clearance_though_there_is_floor_behind_it(tmp_path):
    cells = np.zeros((100, 200), np.uint8)
    cells[:, 80] = 2
    save_scene(extrude("two rooms", Walkability(cells, 0.05, np.zeros(3))), tmp_path)
    rig = Rig()
    pixels = rig.pixels_of(np.array([(1.525, 0.0), (4.0, 0.0)]))
    clearance = Ground(str(tmp_path), Body()).pixel_clearance(
        rig, np.tile([2, 2.5, 0], (2, 1)), np.tile(rig.mounts, (2, 1, 1)), pixels
    )
    np.testing.assert_allclose(clearance, [0.475, 0], atol=1e-6)
