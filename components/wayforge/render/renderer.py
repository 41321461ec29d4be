"""The renderer's contract, and its CPU implementation."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from wayforge.contracts.cameras import Rig, optical_axes
from wayforge.contracts.frames import to_world
from wayforge.machine import cores
from wayforge.render.gaussians import pack_splats
from wayforge.render.resolve import Scratch, draw_views, new_scratch
from wayforge.render.splatting import draw_splats
from wayforge.render.surfaces import pack
from wayforge.world.scene import Scene

Device = Literal["cpu", "cuda", "isaac"]
_PIXELS_A_THREAD = 100_000  # below this, starting a thread costs more than it saves


class Views(NamedTuple):
    """A batch of cameras in the world."""

    positions: np.ndarray
    """[N, 3]."""
    axes: np.ndarray
    """[N, 3, 3]; the columns are right, down and forward."""
    intrinsics: np.ndarray
    """[N, 3]: focal length, cx and cy."""
    gains: np.ndarray
    """[N, 3]: exposure of red, green and blue."""
    width: int
    height: int


class Frames(NamedTuple):
    rgb: np.ndarray
    """[N, H, W, 3] uint8."""
    depth: np.ndarray
    """[N, H, W] metres along the optical axis; 0 where there is nothing."""
    instance: np.ndarray
    """[N, H, W]: an index into the scene's objects, or -1."""


def rig_views(rig: Rig, poses: np.ndarray, mounts: np.ndarray | None = None, gains: np.ndarray | None = None) -> Views:
    """The cameras of robots at `poses` [B, 3], robot by robot. `mounts` and `gains` are [B, V, 3]."""
    at = np.repeat(poses, len(rig.cameras), axis=0)
    turned = np.tile(rig.mounts, (len(poses), 1)) if mounts is None else mounts.reshape(-1, 3).copy()
    turned[:, 0] += at[:, 2]
    at[:, :2], at[:, 2] = to_world(at, np.tile(rig.offsets, (len(poses), 1))), turned[:, 2]
    exposure = np.ones_like(at) if gains is None else gains.reshape(-1, 3)
    return Views(at, optical_axes(turned), np.tile(rig.intrinsics, (len(poses), 1)), exposure, rig.width, rig.height)


@lru_cache(maxsize=32)
def _scratch(thread: int, width: int, height: int) -> Scratch:
    """Kept between calls, since fresh pages would cost a small frame as much as drawing it."""
    return new_scratch(width, height)


class Renderer:
    """Draws one scene with the CPU rasteriser, on `threads` cores (all by default)."""

    def __init__(self, scene: Scene, threads: int | None = None) -> None:
        self.bvh, self.surfaces, self.origin = pack(scene)
        self.one_sided = scene.mesh.one_sided
        self.threads = threads or cores()
        self.gaussians = pack_splats(scene.splats, self.origin) if scene.splats else None
        self.scanned = scene.splats.scanned_objects if scene.splats else 0
        self._added_to_scan = bool(scene.splats) and len(scene.objects) > self.scanned

    def render(self, views: Views) -> Frames:
        return self._draw(views, len(views.positions))

    def rgb(self, views: Views) -> np.ndarray:
        """Colour alone, which needs a quarter of the memory."""
        return self._draw(views, 0).rgb

    def _draw(self, views: Views, with_depth: int) -> Frames:
        rows = self._rows(views)
        shape = (len(rows) if self._added_to_scan else with_depth, views.height, views.width)
        rgb = np.empty((len(rows), views.height, views.width, 3), np.uint8)
        depth, instance = np.empty(shape, np.float32), np.empty(shape, np.int32)

        def draw(part: slice) -> None:
            if len(depth) or not self.gaussians:
                scratch = _scratch(threading.get_ident(), views.width, views.height)
                lines = rgb[part].reshape(-1, views.height, views.width * 3)
                draw_views(
                    self.bvh, self.surfaces, rows[part], self.one_sided, scratch, lines, depth[part], instance[part]
                )
            if self.gaussians and self._added_to_scan:
                draw_splats(self.gaussians, rows[part], scan := np.empty_like(rgb[part]))
                np.copyto(rgb[part], scan, where=instance[part, ..., None] < self.scanned)
            elif self.gaussians:
                draw_splats(self.gaussians, rows[part], rgb[part])

        threads = min(self.threads, len(rows) if self.gaussians else rgb.size // (3 * _PIXELS_A_THREAD))
        if threads <= 1:
            draw(slice(None))
        else:
            share = max(len(rows) // (4 * threads), 1)
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(draw, (slice(first, first + share) for first in range(0, len(rows), share))))
        return Frames(rgb, depth, instance)

    def _rows(self, views: Views) -> np.ndarray:
        axes = views.axes.transpose(0, 2, 1).reshape(-1, 9)
        return np.concatenate([views.positions - self.origin, axes, views.intrinsics, views.gains], 1, dtype=np.float32)
