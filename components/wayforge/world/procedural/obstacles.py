"""Things to step over, sidle between and duck under (TANGO C.1), drawn as objects that a building might hold.

Each is drawn in its own frame: the route runs along x, and the obstacle reaches from y = -right to y = left.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from wayforge.contracts.frames import compose
from wayforge.world.procedural.builder import Builder
from wayforge.world.procedural.furniture import CATALOGUE, Job
from wayforge.world.procedural.materials import Material, Palette

Behaviour = Literal["stride", "sidle", "squat"]
BEHAVIOURS: tuple[Behaviour, ...] = get_args(Behaviour)


@dataclass(frozen=True)
class Obstacle:
    name: str
    pose: tuple[float, float, float]
    level: float
    """Metres: the top of a bar, the width of a gap, or the underside of a beam."""
    depth: float
    """Along the route."""
    left: float
    right: float
    seed: int

    def __post_init__(self) -> None:
        if self.name not in DESIGNS:
            raise ValueError(f"there is no obstacle {self.name!r}; choose from {', '.join(DESIGNS)}")
        least = self.level / 2 if self.kind == "sidle" else 0
        if not (self.level > 0 < self.depth and least < self.left < 50 and least < self.right < 50):
            raise ValueError("an obstacle's sizes must be positive, and a gap must lie between its sides")

    @property
    def kind(self) -> Behaviour:
        return DESIGNS[self.name].kind

    def span(self, parts: Builder, low: float, high: float, material: Material, lying: bool = False) -> None:
        parts.box(0, (self.left - self.right) / 2, self.depth, self.left + self.right, low, high, material, lying=lying)

    def ends(self, parts: Builder, side: float, low: float, high: float, material: Material) -> None:
        for y in (self.left - side / 2, side / 2 - self.right):
            parts.box(0, y, side, side, low, high, material)


Drawing = Callable[[Obstacle, Builder, Palette, Material, float], None]


def _roll(bar: Obstacle, parts: Builder, palette: Palette, material: Material, ceiling: float) -> None:
    bar.span(parts, 0, bar.level, material, lying=True)


def _block(bar: Obstacle, parts: Builder, palette: Palette, material: Material, ceiling: float) -> None:
    bar.span(parts, 0, bar.level, material)


def _rail(bar: Obstacle, parts: Builder, palette: Palette, material: Material, ceiling: float) -> None:
    bar.span(parts, bar.level - 0.04, bar.level, material, lying=True)
    bar.ends(parts, bar.depth, 0, bar.level - 0.02, palette("metal"))


def _hanging(thinnest: float, thickest: float, lying: bool = False) -> Drawing:
    def draw(beam: Obstacle, parts: Builder, palette: Palette, material: Material, ceiling: float) -> None:
        top = beam.level + palette.rng.uniform(thinnest, thickest)
        beam.span(parts, beam.level, top, material, lying)
        beam.ends(parts, 0.02, top - 0.02, ceiling, palette("metal"))

    return draw


def _barrier(beam: Obstacle, parts: Builder, palette: Palette, material: Material, ceiling: float) -> None:
    beam.span(parts, beam.level, beam.level + 0.1, material)
    beam.ends(parts, 0.05, 0, beam.level + 0.05, palette("metal"))


def _pair(piece: str) -> Drawing:
    """Rows of a piece of furniture on both sides of the gap, at least as high as the robot's shoulders."""

    def draw(gap: Obstacle, parts: Builder, palette: Palette, material: Material, ceiling: float) -> None:
        for side, reach in ((1, gap.left), (-1, gap.right)):
            count = math.ceil((reach - gap.level / 2) / 1.0)
            width, height = (reach - gap.level / 2) / count, palette.rng.uniform(1.15, 1.9)
            for number in range(count):
                x, y, yaw = compose(
                    np.array(gap.pose), np.array([0, side * (gap.level / 2 + (number + 0.5) * width), np.pi / 2])
                )
                parts.pose = x, y, yaw
                CATALOGUE[piece].draw(Job(parts, palette, width, gap.depth, height, material))

    return draw


@dataclass(frozen=True)
class Design:
    kind: Behaviour
    draw: Drawing
    use: str
    depth: tuple[float, float] | None
    """None for something round, as deep as it is high."""


DESIGNS = {
    "pipe": Design("stride", _roll, "paint", None),
    "rolled rug": Design("stride", _roll, "cloth", None),
    "plank": Design("stride", _block, "wood", (0.04, 0.12)),
    "bolster": Design("stride", _roll, "cloth", (0.1, 0.15)),
    "low rail": Design("stride", _rail, "paint", (0.04, 0.05)),
    "bookcases": Design("sidle", _pair("bookcase"), "wood", (0.28, 0.4)),
    "cabinets": Design("sidle", _pair("wardrobe"), "paint", (0.35, 0.55)),
    "crates": Design("sidle", _pair("box"), "card", (0.3, 0.6)),
    "hanging lamp": Design("squat", _hanging(0.06, 0.14), "paint", (0.12, 0.3)),
    "curtain": Design("squat", _hanging(0.7, 1.0), "cloth", (0.02, 0.05)),
    "duct": Design("squat", _hanging(0.15, 0.3, lying=True), "paint", (0.15, 0.3)),
    "hanging shelf": Design("squat", _hanging(0.04, 0.06), "wood", (0.2, 0.4)),
    "barrier": Design("squat", _barrier, "paint", (0.05, 0.1)),
}


def draw_obstacles(obstacles: tuple[Obstacle, ...], ceiling: float) -> Builder:
    """Each becomes one object, in order."""
    parts = Builder()
    for obstacle in obstacles:
        palette, design = Palette(np.random.default_rng(obstacle.seed), 0.0), DESIGNS[obstacle.name]
        material = palette(design.use)
        x, y, yaw = compose(np.array(obstacle.pose), np.array([0, (obstacle.left - obstacle.right) / 2, 0])).tolist()
        parts.begin(obstacle.name, (x, y, yaw), obstacle.depth, obstacle.left + obstacle.right, material.colour_name)
        parts.pose = obstacle.pose
        design.draw(obstacle, parts, palette, material, ceiling)
    return parts
