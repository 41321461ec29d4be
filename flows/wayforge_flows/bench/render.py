"""The rasteriser beside tuned MuJoCo: the same triangles, textures and poses, RGB and depth, one thread each."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from statistics import median
from typing import Any

import numpy as np
import torch

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.models.checkpoint import resolve_device
from wayforge.render.renderer import Renderer, Views, rig_views
from wayforge.world.importers.scene_file import import_scene
from wayforge.world.scene import Mesh, Scene
from wayforge.world.sources import open_scene
from wayforge_flows.bench.request import Request

_POSES, _ROUNDS, _CAMERAS = 64, 5, 1024
_HABITAT = 10_000  # frames/s on one GPU (Savva et al. 2019)
_SIZES = ((224, 224), (640, 480))


def measure(request: Request) -> list[dict]:
    device = request.config().device
    scenes = [
        open_scene("home:0"),
        *(import_scene(path, Body()) if path.is_file() else open_scene(str(path)) for path in request.scenes),
    ]
    gpu = [_on_the_gpu(scene) for scene in scenes] if resolve_device(device) == "cuda" else []
    return gpu + [_case(scene, *size) for scene in scenes for size in _SIZES if device != "cuda"]


def sample_views(scene: Scene, width: int, height: int, count: int) -> Views:
    grid, rng = scene.walkability(Body().height), np.random.default_rng(0)
    places = grid.to_world(rng.choice(np.argwhere(grid.main_space(0.3)), count)[:, ::-1] + 0.5)
    rig = Rig((Camera("front", fov=np.pi / 2, centre_row=0.5),), width, height)
    return rig_views(rig, np.column_stack([places, rng.uniform(-np.pi, np.pi, count)]))


def _case(scene: Scene, width: int, height: int) -> dict:
    views, renderer = sample_views(scene, width, height, _POSES), Renderer(scene, threads=1)
    rows = zip(
        views.positions[:, None], views.axes[:, None], views.intrinsics[:, None], views.gains[:, None], strict=True
    )
    singles = [Views(*row, width, height) for row in rows]
    with closing(TunedMujoco(scene.mesh, views)) as peer:
        # Both must draw the same thing for the timing to mean anything. This also warms both up.
        agree = np.mean(
            [np.isclose(renderer.render(one).depth[0], peer.render(n)[1], rtol=0.01) for n, one in enumerate(singles)]
        )
        rates = [(_rate(lambda n: renderer.render(singles[n])), _rate(peer.render)) for _ in range(_ROUNDS)]
    return {
        "name": f"{scene.name} {width}x{height}",
        "ours": median(ours for ours, _ in rates),
        "peer": median(theirs for _, theirs in rates),
        "unit": "frames/s",
        "triangles": len(scene.mesh.triangles),
        "depth_agreement": float(agree),
    }


def _on_the_gpu(scene: Scene) -> dict:
    """From poses on the host to RGB, depth and ids as torch's tensors on the GPU. The peer's figure is published."""
    from wayforge.render.cuda import CudaRenderer

    views, renderer = sample_views(scene, 128, 128, _CAMERAS), CudaRenderer(scene)

    def draw(_: int) -> Any:
        frames = [torch.as_tensor(array, device="cuda") for array in renderer.render_on_device(views)]
        torch.cuda.synchronize()
        return frames

    agree = np.isclose(draw(0)[1].cpu().numpy(), Renderer(scene).render(views).depth, rtol=0.01).mean()
    return {
        "name": f"{scene.name} 128x128, {torch.cuda.get_device_name()}",
        "ours": median(_CAMERAS * _rate(draw) for _ in range(_ROUNDS)),
        "peer": _HABITAT,
        "unit": "frames/s",
        "triangles": len(scene.mesh.triangles),
        "depth_agreement": float(agree),
    }


def _rate(draw: Callable[[int], Any]) -> float:
    started = time.perf_counter()
    for pose in range(_POSES):
        draw(pose)
    return _POSES / (time.perf_counter() - started)


class TunedMujoco:
    """MuJoCo on OSMesa with no multisampling, shadows or reflections, and one pass for both buffers."""

    def __init__(self, mesh: Mesh, views: Views) -> None:
        os.environ.update(MUJOCO_GL="osmesa", LP_NUM_THREADS="0")
        try:
            import mujoco

            self._gl = mujoco.GLContext(views.width, views.height)
        except Exception as error:
            raise InputError(f"the peer needs OSMesa (apt install libosmesa6): {error}") from error
        self._gl.make_current()
        self._mujoco, self._model = mujoco, _compile(mujoco, mesh, views)
        self._data, self._scene = mujoco.MjData(self._model), mujoco.MjvScene(self._model, self._model.ngeom + 10)
        mujoco.mj_forward(self._model, self._data)
        self._context = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        for flag in ("SHADOW", "REFLECTION", "SKYBOX", "HAZE"):
            self._scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{flag}")] = 0
        self._camera, self._options, self._viewport = (
            mujoco.MjvCamera(),
            mujoco.MjvOption(),
            mujoco.MjrRect(0, 0, views.width, views.height),
        )
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._rgb, self._buffer = (
            np.empty((views.height, views.width, 3), np.uint8),
            np.empty((views.height, views.width), np.float32),
        )

    def render(self, pose: int) -> tuple[np.ndarray, np.ndarray]:
        """RGB, and depth in metres with 0 for nothing."""
        mujoco, model, self._camera.fixedcamid = self._mujoco, self._model, pose
        mujoco.mjv_updateScene(
            model, self._data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene
        )
        mujoco.mjr_render(self._viewport, self._scene, self._context)
        mujoco.mjr_readPixels(self._rgb, self._buffer, self._viewport, self._context)
        near, far = model.vis.map.znear * model.stat.extent, model.vis.map.zfar * model.stat.extent
        return self._rgb[::-1], (
            (self._buffer < 1) * np.float32(near) / (1 - self._buffer * np.float32(1 - near / far))
        )[::-1]

    def close(self) -> None:
        self._context.free()
        self._gl.free()


def _compile(mujoco: Any, mesh: Mesh, views: Views) -> Any:
    spec = mujoco.MjSpec()
    spec.visual.quality.offsamples = spec.visual.quality.shadowsize = 0
    spec.visual.global_.offwidth, spec.visual.global_.offheight = views.width, views.height
    spec.stat.extent, spec.visual.map.znear, spec.visual.map.zfar = 1.0, 0.02, 200.0
    for index, picture in enumerate(mesh.textures):
        texture = spec.add_texture(
            name=f"t{index}",
            type=mujoco.mjtTexture.mjTEXTURE_2D,
            width=picture.shape[1],
            height=picture.shape[0],
            nchannel=3,
        )
        texture.data = picture.tobytes()
    for name, (sheet, colour, faces) in enumerate(_materials(mesh)):
        material = spec.add_material(name=str(name), rgba=[*colour / 255, 1], specular=0)
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = f"t{sheet}" if sheet >= 0 else ""
        corners, which = np.unique(
            np.dstack([mesh.triangles[faces], mesh.uv[faces]]).reshape(-1, 5), axis=0, return_inverse=True
        )
        corners = np.vstack([corners, corners[:1] + np.eye(3, 5)])  # unused, but MuJoCo refuses a mesh that is flat
        shape = spec.add_mesh(
            name=str(name), uservert=corners[:, :3].ravel(), userface=which.ravel(), usertexcoord=corners[:, 3:].ravel()
        )
        shape.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_MESH, meshname=str(name), material=str(name), contype=0, conaffinity=0
        )
    for position, axes, (focal, _, _) in zip(views.positions, views.axes, views.intrinsics, strict=True):
        fovy = np.degrees(2 * np.arctan(views.height / 2 / focal))
        spec.worldbody.add_camera(pos=position, xyaxes=[*axes[:, 0], *-axes[:, 1]], fovy=fovy)
    return spec.compile()


def _materials(mesh: Mesh) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Triangles grouped by texture and colour, so that the peer makes as few draw calls as it can."""
    looks, which = np.unique(np.column_stack([mesh.texture, mesh.colour]), axis=0, return_inverse=True)
    for index, look in enumerate(looks):
        yield int(look[0]), look[1:], np.flatnonzero(which == index)
