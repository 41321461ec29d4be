"""Brings a mesh into metres, with Z up and its floor at z = 0. Where the file could mean two things, it asks."""

import warnings
from contextlib import suppress
from typing import Literal, NamedTuple, cast

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.world.footprint import STEP_HEIGHT, bounds

Units = Literal["m", "cm", "mm", "in"]
Up = Literal["y", "z", "-y", "-z"]
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
_UPRIGHT = {  # turns about x
    "z": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "y": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "-z": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "-y": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
}
_TALLEST, _SMALLEST = 40.0, 1.5  # m: beyond these, the units are in doubt
_HEADROOM, _ONE_STOREY = 1.9, 4.5  # m: the least and the most that a storey is tall
_SLAB = 0.45  # m: the thickest floor whose underside is told from its top


class Placement(NamedTuple):
    up: Up
    metres: float
    floor: float
    """Its height, once upright and in metres."""

    @property
    def matrix(self) -> np.ndarray:
        """[4, 4]: from the file's frame to the scene's."""
        matrix = np.eye(4)
        matrix[:3, :3], matrix[2, 3] = np.multiply(_UPRIGHT[self.up], self.metres), -self.floor
        return matrix


def place(
    triangles: np.ndarray, metres: float | None, up: Up | None, conventional_up: Up | None,
    stated_metres: float | None, outdoors: bool, storey: float | None = None,
) -> tuple[np.ndarray, Placement]:  # fmt: skip
    """`metres` in a unit are the user's word, and are final. The file's own are doubted if the size is absurd."""
    low, high = bounds(triangles)
    scale = metres or stated_metres or 1.0
    size = (high - low) * scale
    up = up or _up_axis(triangles, size, conventional_up)
    if metres is None and (size["xyz".index(up[-1])] > _TALLEST * (1 + 4 * outdoors) or size.max() < _SMALLEST):
        raise InputError(
            f"it measures {_describe(size)}, which is no building in metres. Give --units m, cm, mm or in, or --scale."
        )
    placed = triangles @ np.transpose(_UPRIGHT[up]) * scale
    floor = _floor_height(placed) if storey is None else _storey_height(placed, storey)
    if storey is None and not outdoors and (upper := _next_storey(placed, floor)) is not None:
        note = f"it has another storey. The lowest is used, at {floor:.2f} m; --floor {upper:.1f} takes the next."
        warnings.warn(note, stacklevel=2)
    return np.ascontiguousarray(placed - [0, 0, floor]), Placement(up, scale, floor)


def _up_axis(triangles: np.ndarray, size: np.ndarray, conventional: Up | None) -> Up:
    """A storey is much wider than it is tall. A format's convention stands unless the shape contradicts it.

    A corridor or a house of several storeys is not so flat, and could lie on its side.
    """
    up, (tall, wide) = ("y", size[[1, 2]]) if conventional == "y" or size[1] < size[2] else ("z", size[[2, 1]])
    facing = dict(zip("xyz", np.abs(_normals(triangles)).sum(0), strict=True))
    floored, storey = 1.15 * facing[up] >= max(facing["y"], facing["z"]), _HEADROOM < tall < _ONE_STOREY
    likely = tall < 1.5 * wide and (storey or floored) if conventional else floored and 1.5 * tall < wide > _ONE_STOREY
    if likely or wide > 3 * tall:
        return cast(Up, up)
    raise InputError(f"it measures {_describe(size)}, which leaves it unclear which way is up. Give --up y or --up z.")


def _normals(triangles: np.ndarray) -> np.ndarray:
    """Each as long as its triangle's area."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def _describe(size: np.ndarray) -> str:
    return " x ".join(f"{side:.4g}" for side in size)


def _next_storey(triangles: np.ndarray, floor: float) -> float | None:
    """A level surface above the floor's own storey, at least a third as broad as the plan, with headroom over it."""
    low, high = bounds(triangles)
    if high[2] < floor + 2 * _HEADROOM:
        return None
    levels = np.arange(floor + _HEADROOM, high[2] - _HEADROOM + _SLAB / 2, _SLAB / 2)
    breadth, _ = np.histogram(triangles[..., 2].mean(1), levels, weights=np.abs(_normals(triangles)[:, 2]))
    broad = np.flatnonzero(breadth > np.prod((high - low)[:2]) / 3)
    return float(levels[broad[0] + 1]) if len(broad) else None


def _storey_height(triangles: np.ndarray, near: float) -> float:
    """The floor within a slab's thickness of a height."""
    heights = triangles[..., 2]
    with suppress(InputError):
        floor = _floor_height(triangles[(heights.max(1) > near - _SLAB) & (heights.min(1) < near + _SLAB)])
        if abs(floor - near) <= _SLAB:
            return floor
    raise InputError(
        f"it has no floor at {near:g} m. It spans {heights.min():.2f} to {heights.max():.2f} m; check --floor and --up."
    )


def _floor_height(triangles: np.ndarray) -> float:
    """The top of the lowest broad, level surface. Normals may point either way."""
    normals = _normals(triangles)
    areas, heights = np.linalg.norm(normals, axis=1), triangles[..., 2].mean(1)
    level = np.abs(normals[:, 2]) > 0.97 * areas
    no_floor = InputError("it has no floor: no broad, level surface lies under its walls. Add one, or check --up.")
    if not level.any():
        raise no_floor
    order = np.argsort(heights[level])
    levels, running = heights[level][order], np.append(0, np.cumsum(areas[level][order]))
    first, last = (
        np.searchsorted(levels, levels - STEP_HEIGHT / 2),
        np.searchsorted(levels, levels + STEP_HEIGHT / 2, "right"),
    )
    breadth = running[last] - running[first]
    lowest = np.argmax(breadth >= 0.25 * breadth.max())
    slab = np.flatnonzero((levels <= levels[lowest] + _SLAB) & (levels >= levels[lowest]))
    top = slab[breadth[slab] >= 0.35 * breadth[slab].max()][-1]
    top = first[top] + np.argmax(breadth[first[top] : last[top]])
    floor = float(levels[np.searchsorted(running, (running[first[top]] + running[last[top]]) / 2) - 1])
    # Without a floor, the best candidate is a ceiling, or the tops or undersides of walls and furniture.
    upright = areas * ~level
    low, high = bounds(triangles[~level] if upright.any() else triangles)
    if upright[heights < floor].sum() > 0.6 * upright.sum() or breadth[top] < 0.05 * np.prod((high - low)[:2]):
        raise no_floor
    return floor
