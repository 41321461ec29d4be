"""Brings a mesh into metres, with Z up and its floor at z = 0. Where the file could mean two things, it asks."""

from contextlib import suppress
from typing import Literal, NamedTuple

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
    up = up or _up_axis(size, conventional_up)
    if metres is None and (size["xyz".index(up[-1])] > _TALLEST * (1 + 4 * outdoors) or size.max() < _SMALLEST):
        raise InputError(
            f"it measures {_describe(size)}, which is no building in metres. Give --units m, cm, mm or in, or --scale."
        )
    placed = triangles @ np.transpose(_UPRIGHT[up]) * scale
    floor = _floor_height(placed) if storey is None else _storey_height(placed, storey)
    return np.ascontiguousarray(placed - [0, 0, floor]), Placement(up, scale, floor)


def _up_axis(size: np.ndarray, conventional: Up | None) -> Up:
    """A storey is much wider than it is tall. A format's convention stands unless the shape contradicts it."""
    if size[1] * 1.5 < size[2] or (conventional == "y" and size[1] < 1.5 * size[2]):
        return "y"
    if size[2] * 1.5 < size[1] and conventional is None:
        return "z"
    raise InputError(f"it measures {_describe(size)}, which leaves it unclear which way is up. Give --up y or --up z.")


def _describe(size: np.ndarray) -> str:
    return " x ".join(f"{side:.4g}" for side in size)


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
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2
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
