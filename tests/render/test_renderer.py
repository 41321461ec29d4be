import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wayforge.contracts.cameras import Camera, Rig
from wayforge.render.renderer import Renderer, rig_views
from wayforge.world.scene import Lighting, Mesh, Scene
from wayforge.world.sources import open_scene
from wayforge_flows.bench.render import sample_views

EVEN_LIGHT = Lighting(lamps=((0, 0, 0),), ambient=1)


def scene_of(triangles, uv=None, textures=()):
    count = len(triangles)
    uv = np.zeros((count, 3, 2)) if uv is None else uv
    mesh = Mesh(
        triangles,
        uv,
        np.full((count, 3), 255, np.uint8),
        np.full(count, len(textures) - 1),
        np.arange(count),
        list(textures),
    )
    return Scene("test", mesh, lighting=EVEN_LIGHT)


@given(st.integers(0, 10_000))
def test_depth_and_ids_equal_those_of_solving_every_ray_against_every_triangle(seed):
    rng = np.random.default_rng(seed)
    triangles = rng.uniform(-3, 3, (40, 1, 3)) + rng.normal(0, 1, (40, 3, 3))
    rig = Rig((Camera("eye", pitch=rng.uniform(-1, 1), centre_row=rng.random()),), 33, 21)
    views = rig_views(rig, rng.uniform(-2, 2, (1, 3)))
    frames = Renderer(scene_of(triangles)).render(views)

    (focal, cx, cy), (y, x) = views.intrinsics[0], np.mgrid[:21, :33] + 0.5
    rays = np.stack([(x - cx) / focal, (y - cy) / focal, 0 * x + 1], -1) @ views.axes[0].T
    weights = np.einsum("tij,yxj->yxti", np.linalg.inv((triangles - views.positions[0]).transpose(0, 2, 1)), rays)
    depths = np.where((weights >= 0).all(-1) & (weights.sum(-1) < 50), 1 / weights.sum(-1), np.inf)
    hit = np.isfinite(depths.min(-1))
    same = frames.instance[0] == np.where(hit, depths.argmin(-1), -1)
    assert same.mean() > 0.995
    np.testing.assert_allclose(frames.depth[0][same], np.where(hit, depths.min(-1), 0)[same], rtol=2e-3)


def floor(texture, metres):
    corners = np.array([(-40, -40, 0), (40, -40, 0), (40, 40, 0), (-40, 40, 0.0)])[[[0, 1, 2], [0, 2, 3]]]
    return scene_of(corners, corners[..., :2] / metres, [texture])


def test_a_texture_lies_where_its_coordinates_put_it():
    colours = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (90, 90, 90)]], np.uint8)
    rig = Rig(width=320, height=240)
    image = Renderer(floor(colours.repeat(32, 0).repeat(32, 1), 2)).rgb(rig_views(rig, np.zeros((1, 3))))
    for point, colour in {(2.5, 0.5): (0, 0), (1.5, 0.5): (0, 1), (2.5, -0.5): (1, 0), (1.5, -0.5): (1, 1)}.items():
        ((view, u, v),) = rig.pixels_of(np.array([point]))
        np.testing.assert_allclose(image[int(view), int(v * 240), int(u * 320)], colours[colour], atol=2)


def test_a_fine_pattern_fades_to_its_mean_in_the_distance_and_is_smooth_up_close():
    checks = (np.indices((64, 64, 3))[:2].sum(0) % 2 * 200).astype(np.uint8)
    views = rig_views(Rig((Camera("eye"),)), np.zeros((1, 3)))
    np.testing.assert_allclose(Renderer(floor(checks, 0.5)).rgb(views)[0, 14:24], 100, atol=2)
    assert np.abs(np.diff(Renderer(floor(checks, 32)).rgb(views)[0, -1].astype(int), axis=0)).max() < 15


def test_a_closed_room_has_no_cracks_and_threads_and_distance_from_the_origin_change_nothing():
    scene = open_scene("home:3")
    views = sample_views(scene, 300, 200, 12)
    frames = Renderer(scene, threads=1).render(views)
    assert frames.depth.min() > 0
    np.testing.assert_array_equal(Renderer(scene, threads=3).rgb(views), frames.rgb)
    shift = np.array([5e5, 4e6, 0])
    far = replace(scene, mesh=replace(scene.mesh, triangles=scene.mesh.triangles + shift))
    assert (
        np.isclose(
            Renderer(far).render(views._replace(positions=views.positions + shift)).depth, frames.depth, rtol=1e-3
        ).mean()
        > 0.999
    )


COMPARE = """
import numpy as np
from wayforge.render.cuda import CudaRenderer
from wayforge.render.renderer import Renderer
from wayforge.world.sources import open_scene
from wayforge_flows.bench.render import sample_views
for name in ("home:1", "floorplan:2"):
    scene = open_scene(name)
    views = sample_views(scene, 24, 16, 2)
    ours, cast = Renderer(scene).render(views), CudaRenderer(scene).render(views)
    assert (ours.instance == cast.instance).mean() > 0.99
    assert np.isclose(ours.depth, cast.depth, rtol=1e-3).mean() > 0.99
    assert (np.abs(ours.rgb.astype(int) - cast.rgb).max(-1) <= 3).mean() > 0.97
"""


def test_the_cuda_ray_caster_draws_what_the_rasteriser_does():
    """On a GPU if there is one, and otherwise in Numba's simulator."""
    import torch

    environment = os.environ | ({} if torch.cuda.is_available() else {"NUMBA_ENABLE_CUDASIM": "1"})
    result = subprocess.run([sys.executable, "-c", COMPARE], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_cuda_kernel_compiles_for_a_real_gpu(monkeypatch):
    from numba import boolean, cuda, float32, int32, int64, types, uint8

    from wayforge.render.cuda import cast_views

    tree = types.Tuple([float32[:, ::1], int32[:, ::1], float32[:, ::1]])
    packed = types.Tuple([float32[:, ::1], int32[:, ::1], int64[::1], float32[::1]])
    signature = (tree, packed, float32[:, ::1], boolean, uint8[:, :, :, ::1], float32[:, :, ::1], int32[:, :, ::1])
    if not cuda.cudadrv.nvvm.is_available():
        pytest.skip("NVVM, the CUDA compiler library, is not installed")
    # Device functions ask the driver which card they are for, even when the caller has said.
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    assert ".entry" in cuda.compile_ptx(cast_views, signature, cc=(9, 0), fastmath=True)[0]
