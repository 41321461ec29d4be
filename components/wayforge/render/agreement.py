"""Whether another renderer's frames show what the CPU rasteriser's do."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from wayforge.render.renderer import Frames, Renderer, Views

LEAST_SHARE = 0.97
_DEPTH_TOLERANCE = 0.01  # as a share of the depth
_SLACK = 0.25  # pixels by which a ray may miss its pixel's centre, so that edges and grazing floors are judged fairly
_DARKEST = 0.25  # as a share of our brightness
_TILE = 288  # pixels across each image of the picture


@dataclass(frozen=True)
class Agreement:
    ours: Frames
    theirs: Frames
    same_depth: np.ndarray
    """[N, H, W] bool."""
    same_instance: np.ndarray
    """[N, H, W] bool."""

    @property
    def depth(self) -> float:
        """The share of pixels that agree, in the worst view."""
        return float(self.same_depth.mean((1, 2)).min())

    @property
    def instance(self) -> float:
        """The share that agree among the pixels in which either sees an object; 1 if there are none."""
        objects = (self.ours.instance >= 0) | (self.theirs.instance >= 0)
        return float(self.same_instance[objects].mean()) if objects.any() else 1.0

    @property
    def brightness(self) -> float:
        """Theirs over ours."""
        return float(self.theirs.rgb.mean() / max(self.ours.rgb.mean(), 1))

    @property
    def faults(self) -> list[str]:
        wrong = {
            "depth": self.depth < LEAST_SHARE,
            "instance ids": self.instance < LEAST_SHARE,
            "brightness": self.brightness < _DARKEST,
        }
        return [name for name, fails in wrong.items() if fails]

    def picture(self) -> Image.Image:
        """A row a view: both colours, both depths, and where they differ."""
        red, blue = ~self.same_depth, ~self.same_instance
        columns = {
            "our colour": self.ours.rgb,
            "their colour": self.theirs.rgb,
            "our depth": _grey(self.ours.depth),
            "their depth": _grey(self.theirs.depth),
            "differences: depth in red, ids in blue": 255 * np.stack([red, np.zeros_like(red), blue], -1),
        }
        tiles = Image.fromarray(np.hstack([np.vstack(list(images)) for images in columns.values()]).astype(np.uint8))
        width = _TILE * len(columns)
        tiles = tiles.resize((width, max(tiles.height * width // tiles.width, 1)), Image.Resampling.NEAREST)
        sheet = Image.new("RGB", (width, tiles.height + 22), "white")
        sheet.paste(tiles, (0, 22))
        for number, title in enumerate(columns):
            ImageDraw.Draw(sheet).text((number * _TILE + 4, 3), title, "black", font_size=13)
        return sheet


def compare(renderer: Renderer, views: Views, theirs: Frames) -> Agreement:
    """Judge `theirs` against what `renderer` draws for the same views."""
    shifts = [(0, 0, 0), *((0, x, y) for x in (-_SLACK, _SLACK) for y in (-_SLACK, _SLACK))]
    nearby = [renderer.render(views._replace(intrinsics=views.intrinsics + shift)) for shift in shifts]
    depths = np.array([frames.depth for frames in nearby])
    nearest, farthest = depths.min(0) * (1 - _DEPTH_TOLERANCE), depths.max(0) * (1 + _DEPTH_TOLERANCE)
    same_instance = np.any([frames.instance == theirs.instance for frames in nearby], axis=0)
    return Agreement(nearby[0], theirs, (nearest <= theirs.depth) & (theirs.depth <= farthest), same_instance)


def _grey(depth: np.ndarray) -> np.ndarray:
    """Near is bright, and nothing is black."""
    return np.where(depth > 0, 255 / (1 + np.abs(depth) / 3), 0)[..., None].repeat(3, -1)
