"""A scene made ready for one robot."""

from functools import cached_property, lru_cache

import numpy as np

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.frames import to_world
from wayforge.contracts.robot import Body
from wayforge.render.raycast import RayCaster
from wayforge.render.renderer import Device, Renderer, rig_views
from wayforge.world.footprint import STEP_HEIGHT
from wayforge.world.procedural.kinds import is_generated, region_of
from wayforge.world.scene import Scene
from wayforge.world.sources import fingerprint_of, open_scene

_HELD_OUT = 0.25  # of a single site's floor, at each end
END_GAP = 0.15  # m between the robot's side and any obstacle, at the start and at the goal
_OPEN = 0.5  # m from any obstacle


class Site:
    def __init__(self, source: str, body: Body, device: Device = "cpu", threads: int = 1) -> None:
        self.source, self.body, self._device, self._threads = source, body, device, threads
        self.scene = open_scene(source)
        self.grid = self.scene.walkability(body.height).refined()

    @cached_property
    def _strip(self) -> tuple[np.ndarray, float, float]:
        """The direction in which the site is longest, and where along it this region starts and ends."""
        places = self.grid.to_world(np.argwhere(self.grid.main_space(Body.radius))[:, ::-1] + 0.5)
        axis = np.linalg.eigh(np.cov(places.T))[1][:, -1]
        axis *= np.sign(axis[np.abs(axis).argmax()])
        edges = [-np.inf, *np.quantile(places @ axis, (_HELD_OUT, 1 - _HELD_OUT)), np.inf]
        first = ("validation", "train", "test").index(region_of(self.source)[1])
        return axis, edges[first], edges[first + 1]

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Whether points [N, 2] are in the region that `source` names, such as `scenes/lab#test`. Each is convex."""
        if not region_of(self.source)[1]:
            return np.ones(len(points), bool)
        axis, start, end = self._strip
        return (points @ axis >= start) & (points @ axis < end)

    @cached_property
    def spots(self) -> np.ndarray:
        """[N, 2]: where an episode may start or end."""
        grid, radius = self.grid, self.body.radius
        rows, columns = np.nonzero(grid.main_space(radius) & (grid.room * grid.resolution > radius + END_GAP))
        spots = grid.to_world(np.column_stack([columns, rows]) + 0.5)
        return spots[self.holds(spots)]

    def glimpse(self, pose: np.ndarray) -> np.ndarray:
        """For each object, the steradians that it fills within 135 degrees of ahead, whatever the robot's cameras."""
        rig = _all_round(0.8 * self.body.height)
        instance = self._on_the_cpu.render(rig_views(rig, pose[None])).instance
        return coverage(rig, instance[None], len(self.scene.objects))[0]

    @cached_property
    def _on_the_cpu(self) -> Renderer:
        """So that episodes are the same with any renderer."""
        return self.renderer if self._device == "cpu" else Renderer(self.scene, 1)

    @cached_property
    def renderer(self) -> Renderer:
        return self.renderer_of(self.scene)

    def renderer_of(self, scene: Scene) -> Renderer:
        if self._device == "cuda":
            from wayforge.render.cuda import CudaRenderer

            return CudaRenderer(scene)
        if self._device == "isaac":
            from wayforge.render.isaac import IsaacRenderer

            return IsaacRenderer(scene)
        return Renderer(scene, self._threads)

    def viewpoints(self, count: int) -> np.ndarray:
        """Poses [count, 3] in the open, each facing the longest clear run. They are the same on every call."""
        main = self.grid.main_space(self.body.radius)
        room = self.grid.room * self.grid.resolution * (main if main.any() else 1)
        spots = np.argwhere(room >= min(_OPEN, room.max()))[:, ::-1] + 0.5
        places = self.grid.to_world(np.random.default_rng(0).choice(spots, count))
        around = np.linspace(-np.pi, np.pi, 16, endpoint=False)
        return np.array([(*place, around[self.grid.ranges(place, around, 8).argmax()]) for place in places])

    def look(
        self, rig: Rig, poses: np.ndarray, mounts: np.ndarray | None = None, gains: np.ndarray | None = None
    ) -> np.ndarray:
        """[B, V, H, W, 3]: what robots at `poses` [B, 3] see."""
        return self.renderer.rgb(rig_views(rig, poses, mounts, gains)).reshape(len(poses), -1, rig.height, rig.width, 3)


@lru_cache
def _all_round(elevation: float) -> Rig:
    yaws = {"left": np.pi / 2, "front": 0.0, "right": -np.pi / 2}
    return Rig(tuple(Camera(name, yaw, 0, elevation, np.pi / 2, 0.4) for name, yaw in yaws.items()), 64, 64)


def coverage(rig: Rig, instance: np.ndarray, count: int) -> np.ndarray:
    """[B, count]: roughly the steradians that each object fills, in whichever of the views [B, V, H, W] shows most."""
    pixels = np.array([[np.bincount(view.ravel() + 1, minlength=count + 1)[1:] for view in own] for own in instance])
    return (pixels / rig.intrinsics[:, :1] ** 2).max(1)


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
        self.fingerprint = fingerprint_of(source, scene)

    def pixel_clearance(self, rig: Rig, poses: np.ndarray, mounts: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """Back-project pixels [N, 3] through the scene's depth, and return each point's metres from blocked ground.

        It is 0 for a pixel that shows anything but floor. `poses` is [N, 3] and `mounts` is [N, V, 3].
        """
        view = pixels[:, 0].astype(int)
        own = mounts[np.arange(len(pixels)), view].astype(float)
        own[:, 0] += poses[:, 2]
        points = self._caster.cast(
            np.column_stack([to_world(poses, rig.offsets[view]), own[:, 2]]), rig.rays(pixels, own)
        )
        return np.where(np.abs(points[:, 2]) <= STEP_HEIGHT, self.grid.clearance(points[:, :2]), 0.0)
