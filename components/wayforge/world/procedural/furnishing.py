"""Which furniture a room gets, and where it stands."""

import math

from wayforge.world.procedural.builder import Builder, Rect, footprint
from wayforge.world.procedural.furniture import CATALOGUE, Job
from wayforge.world.procedural.materials import Material, Palette
from wayforge.world.procedural.shell import WALL

AISLE = 0.8  # m left around whatever stands away from the walls
Pose = tuple[float, float, float]

# For each room: what stands against its walls, and what stands free. Larger rooms repeat their lists.
ROOMS = {
    "living room": ("sofa,television,bookcase,armchair,plant,floor lamp,dresser", "coffee table,sofa,armchair"),
    "kitchen": ("counter,fridge,counter,bin,plant", "dining table,counter"),
    "dining room": ("dresser,plant,bookcase,floor lamp", "dining table,chair"),
    "bedroom": ("bed,wardrobe,nightstand,dresser,chair,floor lamp", "box"),
    "study": ("desk,bookcase,bookcase,armchair,bin,plant", "chair"),
    "bathroom": ("bathtub,toilet,washbasin,bin", ""),
    "corridor": ("plant,bin", ""),
    "open office": ("filing cabinet,bookcase,plant,bin,desk", "desk,desk,partition,pillar,desk"),
    "private office": ("desk,filing cabinet,bookcase,plant,bin", "chair"),
    "meeting room": ("television,plant,dresser", "dining table,dining table"),
    "lounge": ("sofa,counter,fridge,plant,bench", "coffee table,armchair,pillar"),
    "store": ("rack,pallet,barrel", "pallet,box,pillar,barrel"),
}


def room_name(kind: str, area: float, share: float) -> str:
    """What a room of `area` square metres is used for; `share` is a uniform draw."""
    if kind == "warehouse":
        return "store"
    if kind == "office":
        uses = (
            ["open office", "open office", "lounge"]
            if area > 34
            else ["private office", "private office", "meeting room"]
        )
    elif area > 22:
        uses = ["living room", "living room", "kitchen", "dining room", "bedroom"]
    else:
        uses = ["bedroom", "bedroom", "study", "kitchen"] if area > 11 else ["bathroom", "study"]
    return uses[int(share * len(uses))]


class Furnisher:
    """Places pieces in one room by trial, clear of each other and of the `taken` rectangles."""

    def __init__(self, parts: Builder, palette: Palette, rect: Rect, taken: list[Rect]) -> None:
        self.parts, self.palette, self.rng = parts, palette, palette.rng
        inset = WALL + 0.03
        self.rect = rect[0] + inset, rect[1] + inset, rect[2] - inset, rect[3] - inset
        self.size = self.rect[2] - self.rect[0], self.rect[3] - self.rect[1]
        self.doorways = [other for other in taken if _overlap(rect, other, 0)]
        self.placed: list[Rect] = []

    def furnish(self, name: str) -> None:
        against, free = ([piece for piece in pieces.split(",") if piece] for pieces in ROOMS[name])
        area = self.size[0] * self.size[1]
        self._cover_floor(name)
        if name == "store" and self.rng.random() < 0.75:
            self._rack_rows()
        for piece in against * math.ceil(area / 55):
            if self.rng.random() < 0.85:
                self._against_wall(piece)
        for piece in free * math.ceil(area / 45):
            if self.rng.random() < 0.8:
                self._free_standing(piece)

    def _cover_floor(self, name: str) -> None:
        """Rugs and painted lanes: marks on the floor that are not obstacles."""
        self.parts.building()
        for layer in range(self.rng.integers(5) if name == "store" else int(self.rng.random() < 0.45)):
            size = [side * self.rng.uniform(0.3, 0.7) for side in self.size]
            if name == "store":
                size[self.rng.integers(2)] = self.rng.choice([0.1, 0.15, 1.0])
            x, y = (self.rect[k] + self.rng.uniform(0, self.size[k] - size[k]) for k in (0, 1))
            cover = self.palette("paint" if name == "store" else "rug")
            self.parts.slab((x, y, x + size[0], y + size[1]), 0, 0.004 * (layer + 1), cover)

    def _rack_rows(self) -> None:
        axis, size, paint = int(self.rng.integers(2)), self._size("rack"), self.palette("paint")
        across = self.rng.uniform(1.8, 4)
        while across < self.size[1 - axis] - 1.8:
            start = self.rng.uniform(0, 4) + size[0] / 2
            for bay in range(int((self.size[axis] - start) / size[0])):
                x, y = (start + bay * size[0], across)[:: 1 - 2 * axis]
                pose = self.rect[0] + x, self.rect[1] + y, axis * math.pi / 2
                if self.rng.random() < 0.8 and self._claim(footprint(pose, *size[:2]), -0.01):
                    self._draw("rack", pose, size, paint)
            across += size[1] + self.rng.uniform(1.5, 4)

    def _against_wall(self, name: str) -> None:
        size = self._size(name)
        for _ in range(8):
            side = int(self.rng.integers(4))
            axis, inward = side % 2, 1 if side < 2 else -1
            if self.size[axis] < size[1] + 1.1 or self.size[1 - axis] < size[0]:
                continue
            along = self.rect[1 - axis] + size[0] / 2 + self.rng.random() * (self.size[1 - axis] - size[0])
            x, y = (self.rect[side] + inward * size[1] / 2, along)[:: 1 - 2 * axis]
            pose = x, y, (side - 1) * math.pi / 2
            ahead = x - math.sin(pose[2]) * AISLE / 2, y + math.cos(pose[2]) * AISLE / 2, pose[2]
            rect = footprint(pose, *size[:2])
            in_front = footprint(ahead, size[0], size[1] + AISLE)
            if not any(_overlap(in_front, other, 0) for other in self.placed) and self._claim(rect, 0.02):
                self._draw(name, pose, size)
                return

    def _free_standing(self, name: str) -> None:
        size = self._size(name)
        seated = name in ("dining table", "desk")
        for _ in range(10):
            yaw = self.rng.integers(4) * math.pi / 2 if self.rng.random() < 0.75 else self.rng.uniform(0, 2 * math.pi)
            _, _, half_x, half_y = footprint((0, 0, yaw), size[0], size[1] + 0.7 * seated)
            slack = self.size[0] - 2 * (half_x + AISLE), self.size[1] - 2 * (half_y + AISLE)
            x = self.rect[0] + half_x + AISLE + self.rng.random() * slack[0]
            y = self.rect[1] + half_y + AISLE + self.rng.random() * slack[1]
            if min(slack) >= 0 and self._claim((x - half_x, y - half_y, x + half_x, y + half_y), AISLE):
                self._draw(name, (x, y, yaw), size)
                if seated:
                    self._seat((x, y, yaw), size, both_sides=name != "desk")
                return

    def _seat(self, table: Pose, size: list[float], both_sides: bool) -> None:
        chair, paint = self._size("chair"), self.palette("paint")
        seats = int(size[0] / 0.62) if both_sides else 1
        for yaw in (table[2] + math.pi, table[2])[: 1 + both_sides]:
            for seat in range(seats):
                along, out = (seat + 0.5 - seats / 2) * 0.6, -size[1] / 2 - self.rng.uniform(-0.05, 0.12)
                x = table[0] + math.cos(yaw) * along - math.sin(yaw) * out
                y = table[1] + math.sin(yaw) * along + math.cos(yaw) * out
                self._draw("chair", (x, y, yaw + self.rng.uniform(-0.2, 0.2)), chair, paint)

    def _size(self, name: str) -> list[float]:
        piece = CATALOGUE[name]
        return [self.rng.uniform(*limits) for limits in (piece.width, piece.depth, piece.height)]

    def _claim(self, rect: Rect, gap: float) -> bool:
        if any(_overlap(rect, other, gap) for other in self.placed) or any(
            _overlap(rect, way, 0) for way in self.doorways
        ):
            return False
        self.placed.append(rect)
        return True

    def _draw(self, name: str, pose: Pose, size: list[float], material: Material | None = None) -> None:
        material = material or self.palette(CATALOGUE[name].use)
        self.parts.begin(name, pose, size[0], size[1], material.colour_name)
        CATALOGUE[name].draw(Job(self.parts, self.palette, size[0], size[1], size[2], material))


def _overlap(one: Rect, other: Rect, gap: float) -> bool:
    return one[0] - gap < other[2] and other[0] - gap < one[2] and one[1] - gap < other[3] and other[1] - gap < one[3]
