import json
import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.render.renderer import Renderer, rig_views
from wayforge.world.check import check_scene
from wayforge.world.extrusion import extrude
from wayforge.world.importers.alignment import Alignment
from wayforge.world.importers.scene_file import Collision, import_scene
from wayforge.world.procedural.builder import Builder
from wayforge.world.procedural.materials import Material
from wayforge.world.scene import load_scene, save_scene
from wayforge.world.splats import Splats
from wayforge.world.walkability import Walkability

FIELDS = ["x", "y", "z", "f_dc_0", "f_dc_1", "f_dc_2", "opacity", "scale_0", "scale_1", "scale_2"]
FIELDS += [f"rot_{k}" for k in range(4)]


def cloud(seed, count):
    """In and around a room of 6 x 6 m."""
    rng = np.random.default_rng(seed)
    return Splats(
        rng.uniform((0, 0, -1), (6, 6, 2), (count, 3)),
        Rotation.random(count, rng).as_quat(scalar_first=True),
        np.exp(rng.uniform(-6, -0.5, (count, 3))),
        rng.uniform(0, 1.1, (count, 3)),
        rng.uniform(0, 1, count) ** 0.3,
    )


def scan(splats):
    return replace(extrude("scan", Walkability(np.zeros((6, 6), np.uint8), 1.0, np.zeros(3))), splats=splats)


def with_a_red_box(scene):
    parts = Builder()
    parts.begin("box", (4, 3, 0), 1, 1, "red")
    parts.box(0, 0, 1, 1, 0, 1, Material((255, 0, 0)))
    return replace(scene, mesh=scene.mesh.joined(parts.mesh(), 0), objects=parts.objects)


def by_the_equations(splats, views):
    """Equations 3, 5 and 6 of Kerbl et al., for every splat at every pixel of the first view."""
    (focal, *centre), world_to_camera, size = views.intrinsics[0], views.axes[0].T, (views.width, views.height)
    points = (splats.positions - views.positions[0]) @ world_to_camera.T
    pixels = np.stack(np.meshgrid(*map(np.arange, size)), -1) + 0.5
    colour, through = np.zeros((*pixels.shape[:2], 3)), np.ones(pixels.shape[:2])
    for n in (n for n in np.argsort(points[:, 2]) if points[n, 2] > 0.1):
        mean = focal * points[n, :2] / points[n, 2] + centre
        slope = (mean.clip(np.multiply(size, -0.15), np.multiply(size, 1.15)) - centre) / focal
        jacobian = focal / points[n, 2] * np.column_stack([np.eye(2), -slope])
        rotation = trimesh.transformations.quaternion_matrix(splats.rotations[n])[:3, :3]
        factor = jacobian @ world_to_camera @ rotation @ np.diag(splats.scales[n])
        conic = np.linalg.inv(factor @ factor.T + 0.3 * np.eye(2))
        alpha = splats.opacities[n] * np.exp(-0.5 * np.einsum("yxi,ij,yxj->yx", pixels - mean, conic, pixels - mean))
        alpha = np.where(alpha < 1 / 255, 0, np.minimum(alpha, 0.99))
        colour += (through * alpha)[..., None] * splats.colours[n]
        through *= 1 - alpha
    return (255 * colour * views.gains[0]).clip(0, 255)


@pytest.mark.parametrize(("seed", "count"), [(0, 30), (1, 300), (2, 300), (3, 1500)])
def test_splats_are_drawn_as_the_equations_say(seed, count):
    rng, splats = np.random.default_rng(seed), cloud(seed, count)
    rig = Rig((Camera("eye", pitch=rng.uniform(-0.5, 0.5), centre_row=rng.random()),), 45, 30)
    views = rig_views(rig, np.array([(1.0, 2, 0.4)]), gains=rng.uniform(0.7, 1.2, (1, 1, 3)))
    expected, drawn = by_the_equations(splats, views), Renderer(scan(splats)).rgb(views)[0]
    assert expected.std() > 10
    np.testing.assert_allclose(drawn, expected, atol=2)


def test_depth_comes_from_the_mesh_and_objects_added_to_a_scan_are_seen():
    plain, views = scan(cloud(0, 200)), rig_views(Rig(), np.array([(2.0, 3, 0), (1, 1, 1)]))
    frames, boxed = Renderer(plain, 1).render(views), Renderer(with_a_red_box(plain), 2)
    np.testing.assert_array_equal(frames.depth, Renderer(replace(plain, splats=None)).render(views).depth)
    box = boxed.render(views).instance == 0
    assert box.any() and not boxed.rgb(views)[box][:, 1:].any()
    np.testing.assert_array_equal(boxed.rgb(views)[~box], frames.rgb[~box])


COMPARE = """
import runpy, sys
import numpy as np
from wayforge.render import cuda_splats
from wayforge.render.cuda import CudaRenderer
globals().update(runpy.run_path(sys.argv[1]))
cuda_splats._PIXELS_A_LAUNCH = 1
scene = with_a_red_box(scan(cloud(1, 70)))
views = rig_views(Rig((Camera("eye"),), 16, 16), np.array([(1.0, 3, 0), (1, 1, 1)]))._replace(width=13, height=8)
ours, theirs = Renderer(scene).render(views), CudaRenderer(scene).render(views)
assert ours.rgb.std() > 10 and (ours.instance == 0).any()
assert (np.abs(ours.rgb.astype(int) - theirs.rgb).max(-1) <= 2).mean() > 0.98
"""


def test_cuda_draws_the_splats_that_the_cpu_does():
    """On a GPU if there is one, and otherwise in Numba's simulator."""
    from numba import cuda

    environment = os.environ | ({} if cuda.is_available() else {"NUMBA_ENABLE_CUDASIM": "1"})
    result = subprocess.run([sys.executable, "-c", COMPARE, __file__], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_splat_kernels_compile_for_a_real_gpu(monkeypatch):
    from numba import boolean, cuda, float32, int32, int64, uint8

    from wayforge.render.cuda_splats import blend_tiles, list_splats

    if not cuda.cudadrv.nvvm.is_available():
        pytest.skip("NVVM, the CUDA compiler library, is not installed")
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    rows, prints, tiles, keys = float32[:, ::1], float32[:, :, ::1], int64[:, :, ::1], int64[::1]
    for kernel, signature in (
        (list_splats, (rows, rows, rows, int64, int64, prints, tiles, keys, boolean)),
        (blend_tiles, (rows, rows, prints, tiles, tiles, keys, int64, int32[:, :, ::1], uint8[:, :, :, ::1])),
    ):
        assert ".entry" in cuda.compile_ptx(kernel, signature, cc=(9, 0), fastmath=True)[0]


def ply(path, splats, encoding="binary_little_endian", harmonics=0, fields=FIELDS):
    logits = np.log(splats.opacities / (1 - splats.opacities))
    columns = [
        splats.positions,
        (splats.colours - 0.5) / 0.28209479,
        logits,
        np.log(splats.scales),
        3 * splats.rotations,
    ]
    rows = np.column_stack([np.ones((len(logits), harmonics)), *columns])[:, : harmonics + len(fields)]
    names = "".join(f"property float {name}\n" for name in [*(f"f_rest_{k}" for k in range(harmonics)), *fields])
    with path.open("wb") as file:
        file.write(f"ply\nformat {encoding} 1.0\nelement vertex {len(rows)}\n{names}end_header\n".encode())
        if encoding == "ascii":
            np.savetxt(file, rows)
        else:
            rows.astype(">f4" if "big" in encoding else "<f4").tofile(file)
    return path


@pytest.fixture
def room(tmp_path):
    (tmp_path / "room.map").write_text("type octile\nheight 6\nwidth 6\nmap\n" + "......\n" * 6)
    return Collision(tmp_path / "room.map")


@pytest.mark.parametrize(
    ("encoding", "harmonics"), [("binary_little_endian", 45), ("binary_big_endian", 9), ("ascii", 0)]
)
def test_a_scan_that_was_saved_y_down_and_at_another_scale_looks_the_same(tmp_path, room, encoding, harmonics):
    splats, views = cloud(0, 200), rig_views(Rig(), np.array([(1.0, 2, 0)]))
    turn = Rotation.from_euler("zx", [-0.3, np.pi / 2])
    rotations = (turn * Rotation.from_quat(splats.rotations, scalar_first=True)).as_quat(scalar_first=True)
    positions = turn.apply(splats.positions - [1, 2, 0.5]) / 4
    saved = replace(splats, positions=positions, rotations=rotations, scales=splats.scales / 4)
    path, alignment = ply(tmp_path / "a.ply", saved, encoding, harmonics), Alignment(None, 0.3, (1, 2, 0.5))
    save_scene(import_scene(path, Body(), up="-y", scale=4, collision=room, alignment=alignment), tmp_path)
    np.testing.assert_allclose(Renderer(load_scene(tmp_path)).rgb(views), Renderer(scan(splats)).rgb(views), atol=2)


def test_splats_follow_their_collision_mesh_upright_and_down_to_the_floor(tmp_path):
    floor, wall = (trimesh.creation.box(bounds=[(0, 6.8, 0), far]) for far in ((6, 7, 6), (6, 9, 0.1)))
    (floor + wall).export(tmp_path / "floor.glb")
    (tmp_path / "m.txt").write_text("0 -2 0 1\r\n2 0 0 7\r\n0 0 2 0\r\n0 0 0 1\r\n")
    path = ply(tmp_path / "a.ply", replace(cloud(0, 1), positions=np.array([(0.5, -1, 2)])))
    scene = import_scene(
        path, Body(), collision=Collision(tmp_path / "floor.glb"), alignment=Alignment(tmp_path / "m.txt")
    )
    np.testing.assert_allclose(scene.splats.positions, [(3, -4, 1)], atol=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: trimesh.creation.box().export(path), "it is a mesh"),
        (lambda path: trimesh.PointCloud(np.eye(3)).export(path), "point cloud"),
        (lambda path: ply(path, cloud(0, 9), fields=FIELDS[:-1]), "lack rot_3"),
        (lambda path: ply(path, cloud(0, 9), fields=["packed_position"]), "compressed"),
        (lambda path: path.write_bytes(ply(path, cloud(0, 9)).read_bytes()[:-70]), "cut short"),
        (lambda path: path.write_bytes(b"\xff" * 99), "cannot be parsed"),
        (lambda path: ply(path, cloud(0, 9)), "Give --collision"),
    ],
)
def test_a_ply_that_is_no_whole_scan_is_refused_with_the_cause(tmp_path, make, message):
    make(tmp_path / "bad.ply")
    with pytest.raises(InputError, match=f"bad.ply.*{message}"):
        import_scene(tmp_path / "bad.ply", Body())


def test_misaligned_splats_are_found_and_shown(tmp_path, room, cli):
    floor = np.pad(np.mgrid[:6:0.2, :6:0.2].reshape(2, -1).T, ((0, 0), (0, 1)))
    path = ply(tmp_path / "a.ply", replace(cloud(0, len(floor)), positions=floor))
    assert not check_scene(import_scene(path, Body(), collision=room), Body())
    result = cli("scene", "import", path, "--collision", room.path, "--shift", 0, 0, 0.5, "--out", tmp_path)
    assert "misaligned" in result.stderr
    assert not json.loads(cli("scene", "check", tmp_path, "--json", status=1).stdout)["passed"]
    cli("scene", "show", tmp_path, "--out", tmp_path / "a.png")
    assert (np.asarray(Image.open(tmp_path / "a.png")) == (0, 235, 235)).all(-1).sum() > 300
