"""What in a scene would give wrong results, and where it is."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numba import njit
from scipy import ndimage

from wayforge.contracts.robot import Body
from wayforge.world.footprint import STEP_HEIGHT, tops
from wayforge.world.scene import Scene
from wayforge.world.splats import Splats
from wayforge.world.walkability import WALKABLE, Walkability

Flaw = Literal["uneven", "holes", "disconnected", "misaligned"]
_LOWEST, _HIGHEST = -1.0, 0.3  # m: level surfaces between these heights could be taken for floor
_SMOOTH = 0.03  # m: a slope leaves the floor's band by less than this
_BORDER = 3  # cells between walkable floor and what blocks it
_LEAST_NOTED, _LEAST_UNEVEN, _LEAST_HOLE, _LEAST_CUT_OFF = 0.5, 2.0, 0.04, 10.0  # square metres
_SCAN_SLACK = 0.2  # m by which aligned splats may miss their geometry
_MOST_BARE, _MOST_STRAY = 0.5, 0.15


class Finding(NamedTuple):
    flaw: Flaw
    serious: bool
    area: float
    at: tuple[float, float]
    message: str


def check_scene(scene: Scene, body: Body) -> list[Finding]:
    """The serious first, and then the largest."""
    grid = scene.walkability(body.height).refined()
    findings = list(_cut_off(grid, body.radius))
    used = ndimage.binary_propagation(grid.main_space(body.radius), mask=grid.cells == WALKABLE)
    if not scene.surveyed:
        findings += _floor(scene, grid, used, body.height)
    if scene.splats and used.any():
        findings += _misaligned(scene.splats, grid, used, body.height)
    return sorted(findings, key=lambda finding: (not finding.serious, -finding.area))


class _Patch(NamedTuple):
    window: tuple[slice, slice]
    mask: np.ndarray
    """Within the window."""
    area: float
    at: tuple[float, float]
    """Its most open point."""

    def finding(self, flaw: Flaw, serious: bool, cause: str) -> Finding:
        where = f"{self.area:.{2 if self.area < 1 else 1}f} square metres around {_point(self.at)}"
        return Finding(flaw, bool(serious), self.area, self.at, f"{where} {cause}")


def _point(point: tuple[float, float]) -> str:
    return "({:.1f}, {:.1f})".format(*(np.round(point, 1) + 0))


def _patches(grid: Walkability, labels: np.ndarray, wanted: np.ndarray, least: float) -> Iterator[_Patch]:
    """The regions numbered `wanted` that cover at least `least` square metres."""
    windows, areas = ndimage.find_objects(labels), np.bincount(labels.ravel()) * grid.resolution**2
    for label in wanted[(wanted > 0) & (areas[wanted] >= least)]:
        window = windows[label - 1]
        mask = labels[window] == label
        depth = ndimage.distance_transform_cdt(np.pad(mask, 1))
        deepest = np.argwhere(depth == depth.max())
        row, column = deepest[len(deepest) // 2] - 0.5
        x, y = grid.to_world(np.array([window[1].start + column, window[0].start + row])).tolist()
        yield _Patch(window, mask, float(areas[label]), (x, y))


def _cut_off(grid: Walkability, radius: float) -> Iterator[Finding]:
    """Episodes are drawn in every part of `main_space`, so a second one may put them outside the building."""
    labels, count = ndimage.label(grid.room * grid.resolution > radius)
    if not count:
        x, y = grid.origin[:2].tolist()
        yield Finding("disconnected", True, 0.0, (x, y), f"a robot of radius {radius:g} m fits nowhere.")
    spaces = sorted(_patches(grid, labels, np.arange(count + 1), _LEAST_NOTED), key=lambda own: -own.area)
    for patch in spaces[1:]:
        main = spaces[0]
        drawn_in = patch.area > main.area / 3
        effect = "Episodes start in both." if drawn_in else "No episode goes there."
        cause = f"cannot be reached from the largest space, which is around {_point(main.at)}. {effect}"
        yield patch.finding("disconnected", drawn_in and patch.area >= _LEAST_CUT_OFF, cause)


def _floor(scene: Scene, grid: Walkability, used: np.ndarray, height: float) -> Iterator[Finding]:
    """Ground beside the `used` floor that is open above, and is an obstacle only for its height or its absence."""
    mesh, layout = scene.mesh, (grid.origin[:2], grid.resolution, grid.cells.shape)
    things = np.array([bool(item.name) for item in scene.objects] + [False])[mesh.instance]
    ground = _ground(mesh.triangles[~things], *layout)
    clear = ~np.isfinite(tops(mesh.triangles, *layout, _HIGHEST, max(height, _HIGHEST + STEP_HEIGHT)))
    floor = np.isfinite(tops(mesh.triangles, *layout, -STEP_HEIGHT, STEP_HEIGHT))
    empty = ~np.isfinite(tops(mesh.triangles, *layout, -STEP_HEIGHT, height))
    # A region borders the floor only if no wall stands between the two.
    beside = ndimage.binary_dilation(used, iterations=_BORDER, mask=clear)

    off_level = np.isfinite(ground) & ((ground > STEP_HEIGHT) | ((ground < -STEP_HEIGHT) & ~floor))
    labels, _ = ndimage.label(clear & off_level)
    for patch in _patches(grid, labels, np.unique(labels[beside]), _LEAST_NOTED):
        levels, rim = ground[patch.window][patch.mask], ground[patch.window][patch.mask & beside[patch.window]]
        slopes = np.abs(rim).min() < STEP_HEIGHT + _SMOOTH and np.ptp(levels) > _SMOOTH / 3
        farthest = levels[np.abs(levels).argmax()]
        # A small platform with sharp edges looks like the obstacle that it is.
        platform = not slopes and farthest > 0 and patch.area < used.sum() * grid.resolution**2 / 4
        level = f"{abs(farthest):.2f} m {'above' if farthest > 0 else 'below'} the floor"
        cause = f"{'slope to' if slopes else 'lie'} {level}, and count as an obstacle."
        yield patch.finding("uneven", patch.area >= _LEAST_UNEVEN and not platform, cause)

    labels, _ = ndimage.label(empty & ~np.isfinite(ground))
    outside = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    for patch in _patches(grid, labels, np.setdiff1d(labels[beside], outside), 0):
        wide = ndimage.binary_erosion(np.pad(patch.mask, 1), np.ones((2, 2))).any()
        yield patch.finding("holes", wide and patch.area >= _LEAST_HOLE, "have no floor, and count as an obstacle.")


def _misaligned(splats: Splats, grid: Walkability, used: np.ndarray, height: float) -> Iterator[Finding]:
    """Aligned splats lie on the floor, and at the robot's height only where there are obstacles."""
    slack = max(round(_SCAN_SLACK / grid.resolution), 1)

    def marked(low: float, high: float) -> np.ndarray:
        points = grid.to_grid(splats.positions[splats.solid_between(low, high), :2])[:, ::-1]
        mask = np.zeros_like(used)
        mask[tuple(points[((points >= 0) & (points < used.shape)).all(1)].astype(int).T)] = True
        return mask

    bare = used & ~ndimage.maximum_filter(marked(-_SCAN_SLACK, _SCAN_SLACK), 2 * slack + 1)
    standing = marked(_HIGHEST, max(height, 2 * _HIGHEST))
    stray = standing & used & (grid.room > slack)
    for wrong, whole, most, cause in (
        (bare, used, _MOST_BARE, "of the floor has no splats on it"),
        (stray, standing, _MOST_STRAY, "of what the splats show at the robot's height is over free floor"),
    ):
        if (share := wrong.sum() / max(whole.sum(), 1)) > most:
            labels, _ = ndimage.label(ndimage.maximum_filter(wrong, slack))
            (patch,) = _patches(grid, labels, np.array([np.bincount(labels[wrong]).argmax()]), 0)
            yield Finding("misaligned", True, patch.area, patch.at, f"{share:.0%} {cause}, as at {_point(patch.at)}.")


@njit(cache=True)
def _ground(triangles: np.ndarray, corner: np.ndarray, resolution: float, shape: tuple[int, int]) -> np.ndarray:
    """The height at each cell's centre of the top surface that could be taken for floor; -inf where there is none."""
    heights = np.full(shape, -np.inf, np.float32)
    for a, b, c in triangles:
        bx, by, bz, cx, cy, cz = b[0] - a[0], b[1] - a[1], b[2] - a[2], c[0] - a[0], c[1] - a[1], c[2] - a[2]
        area = bx * cy - by * cx
        if math.hypot(by * cz - bz * cy, bz * cx - bx * cz) >= 0.6 * abs(area) or min(a[2], b[2], c[2]) > _HIGHEST:
            continue
        west, east = (min(a[0], b[0], c[0]) - corner[0]) / resolution, (max(a[0], b[0], c[0]) - corner[0]) / resolution
        south, north = (
            (min(a[1], b[1], c[1]) - corner[1]) / resolution,
            (max(a[1], b[1], c[1]) - corner[1]) / resolution,
        )
        for j in range(max(int(south), 0), min(int(north) + 1, shape[0])):
            for i in range(max(int(west), 0), min(int(east) + 1, shape[1])):
                x, y = corner[0] + (i + 0.5) * resolution - a[0], corner[1] + (j + 0.5) * resolution - a[1]
                to_b, to_c = (x * cy - y * cx) / area, (bx * y - by * x) / area
                z = a[2] + to_b * bz + to_c * cz
                if min(to_b, to_c, 1 - to_b - to_c) >= -1e-9 and _LOWEST <= z <= _HIGHEST:
                    heights[j, i] = max(heights[j, i], z)
    return heights
