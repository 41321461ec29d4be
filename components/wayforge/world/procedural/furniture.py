"""Furniture. Each piece is drawn around the origin, `width` along x and with its back towards -y."""

import math
from collections.abc import Callable
from typing import NamedTuple

from wayforge.world.procedural.builder import Builder
from wayforge.world.procedural.materials import Material, Palette


class Job(NamedTuple):
    """One piece to draw."""

    parts: Builder
    palette: Palette
    width: float
    depth: float
    height: float
    material: Material

    def block(self, low: float, high: float, material: Material | None = None, inset: float = 0.0) -> None:
        self.parts.box(0, 0, self.width - inset, self.depth - inset, low, high, material or self.material)

    def column(self, share: float, low: float, high: float, material: Material, taper: float = 1.0) -> None:
        self.parts.box(0, 0, self.width * share, self.depth * share, low, high, material, rounded=True, taper=taper)

    def back(self, thickness: float, low: float, high: float, material: Material | None = None) -> None:
        self.parts.box(0, (thickness - self.depth) / 2, self.width, thickness, low, high, material or self.material)

    def sides(self, thickness: float, low: float, high: float) -> None:
        for side in (-1, 1):
            self.parts.box(
                side * (self.width - thickness) / 2, 0, thickness, self.depth + 0.01, low, high, self.material
            )

    def legs(self, thickness: float, high: float, material: Material) -> None:
        x, y = (self.width - thickness) / 2 - 0.01, (self.depth - thickness) / 2 - 0.01
        for leg_x, leg_y in ((x, y), (-x, y), (x, -y), (-x, -y)):
            self.parts.box(leg_x, leg_y, thickness, thickness, 0, high, material)

    def chance(self, probability: float) -> bool:
        return self.palette.rng.random() < probability

    def between(self, low: float, high: float) -> float:
        return self.palette.rng.uniform(low, high)


def _table(job: Job) -> None:
    frame = job.material if job.chance(0.6) else job.palette("metal")
    if job.chance(0.2):
        job.column(1, job.height - 0.04, job.height, job.material)
        job.column(0.1, 0, job.height - 0.04, frame)
        job.column(0.5, 0, 0.06, frame, 0.6)
        return
    job.block(job.height - job.between(0.03, 0.06), job.height)
    job.legs(job.between(0.035, 0.09), job.height - 0.03, frame)
    if job.chance(0.7):
        job.block(job.height - 0.12, job.height - 0.03, frame, 0.08)


def _desk(job: Job) -> None:
    job.block(job.height - 0.04, job.height)
    if job.chance(0.5):
        job.sides(0.04, 0, job.height - 0.04)
        job.back(0.03, 0.3, job.height - 0.04)
    else:
        job.legs(0.05, job.height - 0.04, job.palette("metal"))
    job.parts.box(job.width / 2 - 0.26, 0, 0.4, job.depth - 0.1, 0.05, job.height - 0.1, job.palette("wood"))
    screen = job.palette("screen")
    job.parts.box(0, -0.15, 0.55, 0.04, job.height + 0.1, job.height + 0.45, screen)
    job.parts.box(0, -0.18, 0.08, 0.04, job.height, job.height + 0.2, screen)


def _chair(job: Job) -> None:
    frame = job.palette("wood" if job.chance(0.6) else "metal")
    job.block(0.42, 0.48)
    if job.chance(0.25):
        job.column(0.12, 0.05, 0.42, frame)
        job.parts.box(0, 0, job.width, 0.06, 0.02, 0.08, frame)
        job.parts.box(0, 0, 0.06, job.depth, 0.02, 0.08, frame)
    else:
        job.legs(job.between(0.025, 0.05), 0.42, frame)
    job.back(0.04, job.between(0.48, 0.68), job.height)
    for side in (-1, 1):
        job.parts.box(side * (job.width / 2 - 0.03), 0.03 - job.depth / 2, 0.035, 0.035, 0.48, 0.7, frame)


def _sofa(job: Job) -> None:
    lift = job.between(0.03, 0.18)
    job.legs(0.06, lift, job.palette("wood"))
    job.block(lift, 0.33, inset=0.02)
    job.back(0.22, lift, job.height)
    job.sides(0.16, lift, job.between(0.5, 0.66))
    seats = max(round(job.width / 0.75), 1)
    pitch = (job.width - 0.32) / seats
    for seat in range(seats):
        job.parts.box(
            (seat + 0.5 - seats / 2) * pitch, 0.1, pitch - 0.02, job.depth - 0.22, 0.33, 0.46, job.material, taper=0.94
        )


def _bed(job: Job) -> None:
    frame, linen, lift = job.palette("wood"), job.palette("white"), job.between(0.02, 0.22)
    job.legs(0.08, lift, frame)
    job.block(lift, 0.32, frame)
    job.back(0.07, 0, job.between(0.8, 1.2), frame)
    job.block(0.32, job.height, linen, 0.08)
    job.parts.box(0, 0.25, job.width - 0.02, job.depth - 0.52, 0.28, job.height + 0.03, job.material)
    for side in (-1, 1):
        job.parts.box(
            side * job.width / 4,
            0.33 - job.depth / 2,
            job.width * 0.4,
            0.35,
            job.height,
            job.height + 0.12,
            linen,
            taper=0.8,
        )


def _cabinet(job: Job) -> None:
    lift, handle = job.between(0.08, 0.2) if job.chance(0.4) else 0.0, job.palette("metal")
    if lift:
        job.legs(0.05, lift, handle)
    job.block(lift, job.height - 0.03, inset=0.03)
    job.block(job.height - 0.03, job.height, job.palette("wood"))
    across, down = max(round(job.width / 0.55), 1), 1 if job.height > 1.3 or job.chance(0.5) else 3
    wide, tall = (job.width - 0.04) / across, (job.height - lift - 0.08) / down
    front = job.material._replace(colour=tuple(0.88 * channel for channel in job.material.colour))
    for column in range(across):
        for row in range(down):
            x, low = (column + 0.5 - across / 2) * wide, lift + 0.04 + row * tall
            job.parts.box(x, job.depth / 2 - 0.015, wide - 0.03, 0.02, low, low + tall - 0.03, front)
            job.parts.box(x, job.depth / 2, 0.12, 0.02, low + tall * 0.6, low + tall * 0.6 + 0.025, handle)


def _shelves(job: Job) -> None:
    job.sides(0.03, 0, job.height)
    job.back(0.02, 0, job.height)
    books, levels = job.palette("books"), max(round(job.height / 0.38), 1)
    for level in range(levels + 1):
        low = 0.04 + level * (job.height - 0.07) / levels
        job.block(low, low + 0.03, inset=0.01)
        if level < levels and job.chance(0.8):
            filled = (job.width - 0.08) * job.between(0.4, 1)
            job.parts.box((job.width - 0.08 - filled) / 2, 0, filled, job.depth * 0.7, low + 0.03, low + 0.28, books)


def _television(job: Job) -> None:
    _cabinet(job)
    job.parts.box(0, 0, job.width * 0.8, 0.05, job.height + 0.03, job.height + job.width * 0.48, job.palette("screen"))


def _plant(job: Job) -> None:
    leaves = job.palette("leaves")
    job.column(0.5, 0, 0.32, job.material, 1.35)
    job.column(0.08, 0.32, 0.55, job.palette("wood"))
    job.column(0.3, 0.45, job.height * 0.7, leaves, 3.3)
    job.column(1, job.height * 0.7, job.height, leaves, 0.2)


def _lamp(job: Job) -> None:
    metal = job.palette("metal")
    job.column(0.9, 0, 0.07, metal, 0.7)
    job.column(0.11, 0.07, job.height - 0.3, metal)
    job.column(1, job.height - 0.3, job.height, job.material, 0.6)


def _toilet(job: Job) -> None:
    job.back(0.2, 0, job.height)
    job.column(0.65, 0, 0.42, job.material, 1.5)


def _tub(job: Job) -> None:
    job.block(0, 0.2, inset=0.02)
    job.sides(0.08, 0, job.height)
    job.back(0.08, 0, job.height)
    job.parts.box(0, job.depth / 2 - 0.04, job.width, 0.08, 0, job.height, job.material)


def _drum(job: Job) -> None:
    job.column(0.85, 0, job.height, job.material, job.between(0.8, 1.17))


def _solid(job: Job) -> None:
    job.block(0, job.height)


def _pallet(job: Job) -> None:
    wood = job.palette("wood")
    job.legs(0.14, 0.1, wood)
    job.block(0.1, 0.14, wood)
    if job.chance(0.85):
        _goods(job, 0.14, job.height)


def _goods(job: Job, low: float, room: float) -> None:
    count = math.ceil(job.width / job.between(0.5, 1.2))
    for slot in range(count):
        if job.chance(0.8):
            x, size = (slot + 0.5 - count / 2) * job.width / count, job.width / count * job.between(0.7, 0.95)
            job.parts.box(
                x,
                0,
                size,
                job.depth * job.between(0.7, 0.95),
                low,
                low + room * job.between(0.4, 0.9),
                job.palette("card"),
            )


def _rack(job: Job) -> None:
    job.legs(0.08, job.height, job.material)
    beam, pitch, lowest = job.palette("paint"), job.between(0.6, 1.2), job.between(0.1, 0.78)
    for level in range(min(int(job.height / pitch), 3)):
        job.block(lowest + level * pitch, lowest + level * pitch + 0.08, beam)
        _goods(job, lowest + level * pitch + 0.08, pitch - 0.1)


class Piece(NamedTuple):
    """How to draw a kind of furniture, what it is made of, and the range of each of its sizes."""

    draw: Callable[[Job], None]
    use: str
    width: tuple[float, float]
    depth: tuple[float, float]
    height: tuple[float, float]


CATALOGUE = {
    "dining table": Piece(_table, "wood", (1.0, 1.9), (0.8, 1.0), (0.7, 0.78)),
    "coffee table": Piece(_table, "wood", (0.6, 1.2), (0.5, 0.7), (0.3, 0.48)),
    "bench": Piece(_table, "wood", (1.0, 1.6), (0.35, 0.45), (0.42, 0.48)),
    "desk": Piece(_desk, "wood", (1.1, 1.7), (0.6, 0.8), (0.72, 0.76)),
    "chair": Piece(_chair, "paint", (0.42, 0.5), (0.42, 0.5), (0.8, 1.0)),
    "sofa": Piece(_sofa, "cloth", (1.6, 2.5), (0.8, 1.0), (0.72, 0.95)),
    "armchair": Piece(_sofa, "cloth", (0.8, 1.0), (0.75, 0.9), (0.75, 1.0)),
    "bed": Piece(_bed, "cloth", (1.0, 1.8), (1.95, 2.1), (0.45, 0.6)),
    "nightstand": Piece(_cabinet, "wood", (0.4, 0.55), (0.35, 0.45), (0.45, 0.6)),
    "dresser": Piece(_cabinet, "wood", (0.8, 1.6), (0.4, 0.5), (0.7, 1.1)),
    "wardrobe": Piece(_cabinet, "wood", (1.0, 2.0), (0.55, 0.65), (1.9, 2.2)),
    "counter": Piece(_cabinet, "paint", (1.2, 2.8), (0.6, 0.65), (0.88, 0.92)),
    "fridge": Piece(_cabinet, "metal", (0.6, 0.8), (0.62, 0.72), (1.6, 1.95)),
    "filing cabinet": Piece(_cabinet, "metal", (0.45, 0.9), (0.45, 0.6), (0.7, 1.3)),
    "washbasin": Piece(_cabinet, "white", (0.55, 0.9), (0.42, 0.5), (0.8, 0.88)),
    "television": Piece(_television, "wood", (1.1, 1.8), (0.35, 0.45), (0.35, 0.55)),
    "bookcase": Piece(_shelves, "wood", (0.7, 1.6), (0.28, 0.4), (0.9, 2.1)),
    "plant": Piece(_plant, "paint", (0.4, 0.6), (0.4, 0.6), (0.9, 1.6)),
    "floor lamp": Piece(_lamp, "cloth", (0.32, 0.4), (0.32, 0.4), (1.4, 1.75)),
    "toilet": Piece(_toilet, "white", (0.38, 0.42), (0.62, 0.7), (0.72, 0.82)),
    "bathtub": Piece(_tub, "white", (1.5, 1.8), (0.7, 0.8), (0.5, 0.6)),
    "bin": Piece(_drum, "paint", (0.28, 0.42), (0.28, 0.42), (0.28, 0.7)),
    "barrel": Piece(_drum, "paint", (0.55, 0.7), (0.55, 0.7), (0.7, 1.0)),
    "box": Piece(_solid, "card", (0.3, 0.9), (0.3, 0.7), (0.18, 0.9)),
    "pillar": Piece(_solid, "wall", (0.12, 0.6), (0.12, 0.6), (2.5, 2.6)),
    "partition": Piece(_solid, "cloth", (1.2, 3.5), (0.06, 0.12), (1.1, 1.8)),
    "pallet": Piece(_pallet, "card", (1.0, 1.8), (0.8, 1.4), (0.6, 1.8)),
    "rack": Piece(_rack, "paint", (2.0, 3.0), (0.6, 1.1), (2.0, 3.0)),
}
