"""Collects boxes and columns, then turns them all into one mesh."""

import math
from dataclasses import replace

import numpy as np

from wayforge.contracts.frames import to_world
from wayforge.world.procedural.materials import Material
from wayforge.world.procedural.textures import texture
from wayforge.world.scene import Mesh, Named

Rect = tuple[float, float, float, float]


def _prism(ring: np.ndarray) -> np.ndarray:
    """Outward-facing triangles of a closed prism from z = 0 to 1 over a counter-clockwise ring."""
    low, high = (np.column_stack([ring, np.full(len(ring), z)]) for z in (0.0, 1.0))
    faces = []
    for k in range(len(ring)):
        faces += [(low[k - 1], low[k], high[k]), (low[k - 1], high[k], high[k - 1])]
    for k in range(1, len(ring) - 1):
        faces += [(high[0], high[k], high[k + 1]), (low[0], low[k + 1], low[k])]
    return np.array(faces)


_TURN = np.arange(8) * np.pi / 4
_COLUMN = _prism(np.column_stack([np.cos(_TURN), np.sin(_TURN)]) / 2)
_SHAPES = (
    _prism(np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])),
    _COLUMN,
    _COLUMN[..., [1, 2, 0]] + [0, -0.5, 0.5],
)


class Builder:
    """Parts are given in the frame `self.pose`, and belong to the object that was begun last."""

    def __init__(self) -> None:
        self.pose = (0.0, 0.0, 0.0)
        self.objects: list[Named] = []
        self._instance = -1
        self._parts: list[tuple[float, ...]] = []
        self._textures: dict[tuple[str, int], int] = {}
        self._models: dict[Mesh, list[tuple[tuple[float, float, float], int]]] = {}

    def begin(self, name: str, pose: tuple[float, float, float], width: float, depth: float, colour: str) -> None:
        """Start a named object, centred on `pose`, with its width along x and its back towards -y."""
        self.pose, self._instance = pose, len(self.objects)
        self.objects.append(Named(name, footprint(pose, width, depth), colour))

    def building(self, pose: tuple[float, float, float] = (0.0, 0.0, 0.0)) -> None:
        """Parts that follow belong to no object."""
        self.pose, self._instance = pose, -1

    def box(
        self, x: float, y: float, width: float, depth: float, low: float, high: float, material: Material,
        *, rounded: bool = False, lying: bool = False, taper: float = 1.0,
    ) -> None:  # fmt: skip
        """A box centred on (x, y), its top `taper` times its base. `rounded` is a column, and `lying` one along y."""
        px, py, yaw = self.pose
        cos, sin = math.cos(yaw), math.sin(yaw)
        sheet = self._textures.setdefault((material.family, material.variant), len(self._textures))
        place = (px + cos * x - sin * y, py + sin * x + cos * y, low, yaw)
        size = (width, depth, high - low, taper)
        self._parts.append(
            (2 if lying else rounded, *place, *size, *material.colour, sheet, material.scale, self._instance)
        )

    def slab(self, rect: Rect, low: float, high: float, material: Material) -> None:
        x0, y0, x1, y1 = rect
        self.box((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0, low, high, material)

    def model(self, mesh: Mesh) -> None:
        """A ready-made mesh, with a texture for every triangle. It is in `mesh`, and not among the `boxes`."""
        self._models.setdefault(mesh, []).append((self.pose, self._instance))

    def boxes(self) -> tuple[np.ndarray, np.ndarray]:
        """The box [N, 7] around each part, as in `world.solids`, and the object [N] that it belongs to."""
        parts = np.array(self._parts).reshape(-1, 15)
        _, x, y, z, yaw, width, depth, height, taper = parts[:, :9].T
        half = np.maximum(taper, 1) / 2
        boxes = np.column_stack([x, y, z + height / 2, width * half, depth * half, height / 2, yaw])
        return boxes, parts[:, 14].astype(int)

    def mesh(self) -> Mesh:
        parts = np.array(self._parts)
        groups = [(shape, parts[parts[:, 0] == kind]) for kind, shape in enumerate(_SHAPES)]
        unit = np.concatenate([np.tile(shape, (len(group), 1, 1)) for shape, group in groups])
        rows = np.concatenate([np.repeat(group, len(shape), axis=0) for shape, group in groups])
        _, x, y, z, yaw, width, depth, height, taper = rows[:, :9].T[..., None]
        narrowing = 1 + (taper - 1) * unit[..., 2]
        across, along = unit[..., 0] * width * narrowing, unit[..., 1] * depth * narrowing
        cos, sin = np.cos(yaw), np.sin(yaw)
        triangles = np.stack(
            [x + cos * across - sin * along, y + sin * across + cos * along, z + unit[..., 2] * height], -1
        )
        mesh = Mesh(
            triangles,
            planar_uv(triangles, rows[:, 13]),
            rows[:, 9:12].astype(np.uint8),
            rows[:, 12].astype(np.int32),
            rows[:, 14].astype(np.int32),
            [texture(*key) for key in self._textures],
            one_sided=True,
        )
        for model, uses in self._models.items():
            copies = model.only(np.tile(np.arange(len(model.triangles)), len(uses)))
            plans = [to_world(np.array(pose), model.triangles[..., :2]) for pose, _ in uses]
            copies.triangles[..., :2] = np.concatenate(plans)
            owners = np.repeat([instance for _, instance in uses], len(model.triangles)).astype(np.int32)
            mesh = mesh.joined(replace(copies, instance=owners), 0)
        return mesh


def planar_uv(triangles: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Texture coordinates that project along each triangle's main axis, and repeat every `scale` [T] metres."""
    facing = np.abs(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])).argmax(1)[:, None]
    x, y, z = triangles.transpose(2, 0, 1)
    return np.stack([np.where(facing == 0, y, x), np.where(facing == 2, y, -z)], -1) / scale[:, None, None]


def footprint(pose: tuple[float, float, float], width: float, depth: float) -> Rect:
    """The upright rectangle around a turned one."""
    x, y, yaw = pose
    cos, sin = abs(math.cos(yaw)), abs(math.sin(yaw))
    half_x, half_y = (cos * width + sin * depth) / 2, (sin * width + cos * depth) / 2
    return x - half_x, y - half_y, x + half_x, y + half_y
