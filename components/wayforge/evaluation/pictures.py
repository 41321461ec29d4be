"""Maps and camera views, drawn for people to check."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.frames import to_world
from wayforge.render.renderer import rig_views
from wayforge.tasks.site import Site
from wayforge.world.splats import Splats
from wayforge.world.walkability import OCCUPIED, PROHIBITED, Walkability

_KEY = {
    "the robot fits": (247, 246, 240),
    "too narrow": (205, 209, 212),
    "cut off": (240, 205, 140),
    "prohibited": (226, 140, 130),
    "occupied": (58, 64, 76),
}
_SCAN_KEY = {"splats": (230, 30, 200), "collision edges": (0, 235, 235)}
_MARGIN = 1.0  # m


class MapPicture:
    """A map, cropped to `around` [N, 2] or else to its floor, and at most `size` pixels a side."""

    def __init__(self, grid: Walkability, radius: float, size: int, around: np.ndarray | None = None) -> None:
        self._grid, fits = grid, grid.room * grid.resolution > radius
        main = grid.main_space(radius) if around is None else fits
        kinds = np.select([grid.cells == OCCUPIED, grid.cells == PROHIBITED, main, fits], [4, 3, 0, 2], 1)
        points = np.argwhere(kinds < 4)[:, ::-1] if around is None else grid.to_grid(around)
        margin = _MARGIN / grid.resolution * (1 if around is None else 3)
        self.low = np.maximum(points.min(0) - margin, 0).astype(int)
        self.high = np.minimum(points.max(0) + margin + 1, grid.cells.shape[::-1]).astype(int)
        self._scale = size / (self.high - self.low).max()
        crop = kinds[self.low[1] : self.high[1], self.low[0] : self.high[0]][::-1]
        width, height = np.maximum((self.high - self.low) * self._scale, 1).astype(int)
        coloured = Image.fromarray(np.array(list(_KEY.values()), np.uint8)[crop])
        self.image = coloured.resize(
            (width, height), Image.Resampling.NEAREST if self._scale >= 1 else Image.Resampling.BOX
        )

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """Where world points [N, 2] are in the picture."""
        return (self._grid.to_grid(points) - [self.low[0], self.high[1]]) * [self._scale, -self._scale]

    def polyline(self, points: np.ndarray) -> str:
        """World points [N, 2] as SVG's `points`."""
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in self.pixels(points))


def scene_picture(site: Site) -> Image.Image:
    """The map with a metre grid in world coordinates, beside six views from the numbered places."""
    plan, poses = MapPicture(site.grid, site.body.radius, 900), site.viewpoints(6)
    if site.scene.splats:
        _plot_splats(plan, site.scene.splats, site.body.height)
    draw = ImageDraw.Draw(plan.image)
    corners = site.grid.to_world(
        np.array([plan.low, plan.high, (plan.low[0], plan.high[1]), (plan.high[0], plan.low[1])])
    )
    low, high = corners.min(0), corners.max(0)
    spacing = next(step for step in (2, 5, 10, 20, 50, 1000) if (high - low).max() / step <= 12)
    for x in np.arange(np.ceil(low[0] / spacing) * spacing, high[0], spacing):
        for y in np.arange(np.ceil(low[1] / spacing) * spacing, high[1], spacing):
            ((u, v),) = plan.pixels(np.array([(x, y)])).tolist()
            draw.line([(u - 3, v), (u + 3, v), (u, v), (u, v - 3), (u, v + 3)], (110, 140, 190))
            draw.text((u + 4, v + 1), f"{x + 0:.0f}, {y + 0:.0f}", (110, 140, 190))
    for item in site.scene.objects:
        middle = tuple(plan.pixels(np.reshape(item.bounds, (2, 2))).mean(0))
        draw.text(middle, item.name, (150, 70, 20), anchor="mm", font_size=10, stroke_width=1, stroke_fill="white")
    for room in site.scene.rooms:
        draw.text(
            tuple(plan.pixels(np.reshape(room.bounds, (2, 2))).mean(0)),
            room.name,
            (30, 110, 80),
            anchor="mm",
            font_size=14,
        )

    sheet = Image.new("RGB", (plan.image.width + 2 * 410, max(plan.image.height + 30, 3 * 310)), "white")
    for number, pose in enumerate(poses):
        here, ahead = plan.pixels(np.array([pose[:2], to_world(pose, np.array([1.0, 0.0]))]))
        draw.line([tuple(here), tuple(here + 24 * (ahead - here) / np.linalg.norm(ahead - here))], (200, 60, 40), 3)
        draw.circle(tuple(here), 10, (200, 60, 40))
        draw.text(tuple(here), str(number + 1), "white", anchor="mm", font_size=14)
        view = _view(site, pose)
        ImageDraw.Draw(view).text((8, 6), str(number + 1), "white", font_size=18, stroke_width=2, stroke_fill="black")
        sheet.paste(view, (plan.image.width + 10 + 410 * (number % 2), 310 * (number // 2)))
    sheet.paste(plan.image)
    legend = ImageDraw.Draw(sheet)
    for number, (meaning, colour) in enumerate((_KEY | _SCAN_KEY if site.scene.splats else _KEY).items()):
        x, y = 8 + 120 * number, plan.image.height + 8
        legend.rectangle((x, y, x + 14, y + 14), colour, "black")
        legend.text((x + 20, y), meaning, "black", font_size=13)
    return sheet


def _plot_splats(plan: MapPicture, splats: Splats, height: float) -> None:
    """Those that the robot could hit. Aligned, they trace the edges of what is occupied."""
    points = plan.pixels(splats.positions[splats.solid_between(0.15, max(height, 0.3)), :2])
    width, rows = plan.image.size
    counts = np.histogram2d(points[:, 1], points[:, 0], (rows, width), ((0, rows), (0, width)))[0]
    plan.image.paste(_SCAN_KEY["splats"], mask=Image.fromarray((255 * (1 - 0.4**counts)).astype(np.uint8)))


def _view(site: Site, pose: np.ndarray) -> Image.Image:
    """In a scan, with the collision geometry's edges drawn over the splats."""
    rig = Rig((Camera("eye", elevation=0.85 * site.body.height, fov=1.5, centre_row=0.5),), 800, 600)
    (rgb,), (depth,), _ = site.renderer.render(rig_views(rig, pose[None]))
    if site.scene.splats:
        nearness = np.divide(1, depth, np.zeros_like(depth), where=depth > 0)  # linear across any flat face
        bend = np.abs([ndimage.correlate1d(nearness, [1, -2, 1], axis) for axis in (0, 1)]).sum(0)
        rgb[1:-1, 1:-1][bend[1:-1, 1:-1] > 4e-4 * nearness[1:-1, 1:-1]] = _SCAN_KEY["collision edges"]
    return Image.fromarray(rgb).reduce(2)
