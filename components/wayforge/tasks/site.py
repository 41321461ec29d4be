"""A scene made ready for one robot."""

from functools import cached_property, lru_cache

import numpy as np

from wayforge.contracts.cameras import Rig
from wayforge.contracts.robot import Body
from wayforge.render.raycast import RayCaster
from wayforge.render.renderer import Device, Renderer, rig_views
from wayforge.world.footprint import STEP_HEIGHT
from wayforge.world.procedural.kinds import is_generated
from wayforge.world.scene import Scene
from wayforge.world.sources import open_scene


class Site:
    def __init__(self, source: str, body: Body, device: Device = "cpu", threads: int = 1) -> None:
        self.source, self.body, self._device, self._threads = source, body, device, threads
        self.scene = open_scene(source)
        self.grid = self.scene.walkability(body.height).refined()

    @cached_property
    def renderer(self) -> Renderer:
        return self.renderer_of(self.scene)

    def renderer_of(self, scene: Scene) -> Renderer:
        if self._device == "cuda":
            from wayforge.render.cuda import CudaRenderer

            return CudaRenderer(scene)
        return Renderer(scene, self._threads)

    def look(
        self, rig: Rig, poses: np.ndarray, mounts: np.ndarray | None = None, gains: np.ndarray | None = None
    ) -> np.ndarray:
        """[B, V, H, W, 3]: what robots at `poses` [B, 3] see."""
        return self.renderer.rgb(rig_views(rig, poses, mounts, gains)).reshape(len(poses), -1, rig.height, rig.width, 3)


@lru_cache(maxsize=32)
def _remembered(source: str, body: Body, device: Device) -> Site:
    return Site(source, body, device)


def open_site(source: str, body: Body, device: Device = "cpu") -> Site:
    """Generated scenes never change, so the latest are kept for the next policy that is scored in them."""
    return (_remembered if is_generated(source) else Site)(source, body, device)


class Ground:
    """Judges pixels in a scene. It keeps only shape, so hundreds fit in memory."""

    def __init__(self, source: str, body: Body) -> None:
        scene = open_scene(source)
        self.grid, self._caster = scene.walkability(body.height).refined(), RayCaster(scene.mesh)
        self.fingerprint = scene.fingerprint

    def pixel_clearance(self, rig: Rig, poses: np.ndarray, mounts: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """Back-project pixels [N, 3] through the scene's depth, and return each point's metres from blocked ground.

        It is 0 for a pixel that shows anything but floor. `poses` is [N, 3] and `mounts` is [N, V, 3].
        """
        own = mounts[np.arange(len(pixels)), pixels[:, 0].astype(int)].astype(float)
        own[:, 0] += poses[:, 2]
        points = self._caster.cast(np.column_stack([poses[:, :2], own[:, 2]]), rig.rays(pixels, own))
        return np.where(np.abs(points[:, 2]) <= STEP_HEIGHT, self.grid.clearance(points[:, :2]), 0.0)
