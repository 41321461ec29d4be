"""The splat rasteriser beside mujoco-warp's ray tracer: the same Gaussians and poses, RGB, one CPU thread each."""

import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from wayforge.contracts.errors import InputError
from wayforge.render.renderer import Renderer, Views
from wayforge.world.extrusion import extrude
from wayforge.world.importers.ply import read_splats
from wayforge.world.scene import Scene, load_scene
from wayforge.world.splats import Splats
from wayforge.world.walkability import Walkability
from wayforge_flows.bench.render import sample_views
from wayforge_flows.bench.request import Request

_SIZE, _POSES, _ROUNDS = 224, 6, 3


def measure(request: Request) -> list[dict]:
    if not request.scenes:
        raise InputError("there are no splats to draw. Give --scenes a 3DGS PLY, or a scene imported from one.")
    with redirect_stdout(sys.stderr):  # Warp reports what it compiles
        return [_case(path.name, *_subject(path)) for path in request.scenes]


def _subject(path: Path) -> tuple[Scene, Views]:
    """An imported scene is seen from where a robot can stand, and a bare file from all round."""
    if path.is_dir():
        scene = load_scene(path)
        if not scene.splats:
            raise InputError(f"{path} has no splats. Give --scenes a 3DGS PLY, or a scene imported from one.")
        return scene, sample_views(scene, _SIZE, _SIZE, _POSES)
    try:
        splats = read_splats(path)
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    floor = extrude("floor", Walkability(np.zeros((1, 1), np.uint8), 1.0, np.zeros(3))).mesh
    return Scene(path.stem, floor, splats=splats), _orbit(splats)


def _orbit(splats: Splats) -> Views:
    """Cameras 60 degrees wide, with y down, that look in and down from just outside nine in ten splats."""
    centre, turn = np.median(splats.positions, 0), np.arange(_POSES) * 2 * np.pi / _POSES
    distance = 1.3 * np.quantile(np.linalg.norm(splats.positions - centre, axis=1), 0.9)
    axes = Rotation.from_euler("YX", np.column_stack([turn, np.full(_POSES, -np.pi / 6)])).as_matrix()
    intrinsics = np.tile([_SIZE / 2 / np.tan(np.pi / 6), _SIZE / 2, _SIZE / 2], (_POSES, 1))
    return Views(centre - distance * axes[..., 2], axes, intrinsics, np.ones((_POSES, 3)), _SIZE, _SIZE)


def _case(name: str, scene: Scene, views: Views) -> dict:
    assert scene.splats
    peer, renderer = MujocoWarp(scene.splats, views), Renderer(scene, threads=1)
    # Both must draw the same thing for the timing to mean anything. This also warms both up.
    ours, theirs = renderer.rgb(views), peer.rgb()
    rates = [(_rate(lambda: renderer.rgb(views)), _rate(peer.rgb)) for _ in range(_ROUNDS)]
    return {
        "name": f"{name} {_SIZE}x{_SIZE}",
        "ours": median(own for own, _ in rates),
        "peer": median(other for _, other in rates),
        "unit": "frames/s",
        "splats": len(scene.splats.positions),
        "pixels_covered": float(ours.any(-1).mean()),
        "psnr_to_peer": float(10 * np.log10(255**2 / max(np.mean((ours - theirs.astype(float)) ** 2), 1e-6))),
    }


def _rate(draw: Callable[[], Any]) -> float:
    """By the process's CPU time, which other work on the machine does not lengthen."""
    started = time.process_time()
    draw()
    return _POSES / (time.process_time() - started)


class MujocoWarp:
    """With no textures or shadows to spend time on."""

    def __init__(self, splats: Splats, views: Views) -> None:
        try:
            import mujoco
            import mujoco_warp
            import warp
        except ImportError as error:
            raise InputError(f"the peer is missing ({error}). Install it: pip install 'mujoco-warp>=4.2'") from error
        warp.set_device("cpu")
        spec, origin = mujoco.MjSpec(), views.positions.mean(0)
        spec.stat.extent, spec.visual.map.zfar = 1.0, 1e4
        spec.worldbody.add_geom(size=[1e-3] * 3, pos=[0, 0, -1e3])  # a world with no geometry crashes it
        for position, axes, (focal, _, _) in zip(views.positions, views.axes, views.intrinsics, strict=True):
            fovy = np.degrees(2 * np.arctan(views.height / 2 / focal))
            spec.worldbody.add_camera(pos=position - origin, xyaxes=[*axes[:, 0], *-axes[:, 1]], fovy=fovy)
        model = spec.compile()
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        self._render, self._shape = mujoco_warp.render, (len(views.positions), views.height, views.width, 4)
        self._world = mujoco_warp.put_model(model), mujoco_warp.put_data(model, data)
        self._context = mujoco_warp.create_render_context(
            model,
            cam_res=(views.width, views.height),
            render_rgb=True,
            render_depth=False,
            render_seg=False,
            use_textures=False,
            splat_position=(splats.positions - origin).astype(np.float32),
            splat_rotation=splats.rotations,
            splat_scale=splats.scales,
            splat_rgba=np.column_stack([splats.colours, splats.opacities]),
        )

    def rgb(self) -> np.ndarray:
        self._render(*self._world, self._context)
        return self._context.rgb_data.numpy().view(np.uint8).reshape(self._shape)[..., 2::-1]
