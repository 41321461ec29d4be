"""Furnishes rooms with the user's models among the generated pieces."""

import math

from wayforge.world.procedural.builder import Builder, Rect
from wayforge.world.procedural.furnishing import Furnisher, Pose
from wayforge.world.procedural.furniture import CATALOGUE
from wayforge.world.procedural.library import Entry, shape_of
from wayforge.world.procedural.materials import Material, Palette

_OWN_SHARE = 0.7  # of the pieces of a kind that the folder has
_AREA_AN_EXTRA = 20.0  # square metres
_EXTRA = "extra"
_LARGEST_SEAT = 0.65  # m a side; a larger chair does not fit at a table


class MixingFurnisher(Furnisher):
    """Sizing a piece chooses its model, if it gets one, and drawing it stands that model there."""

    def __init__(self, parts: Builder, palette: Palette, rect: Rect, taken: list[Rect], library: list[Entry]) -> None:
        super().__init__(parts, palette, rect, taken)
        self._library, self._chosen, self._largest = library, dict[str, Entry](), math.inf

    def furnish(self, name: str) -> None:
        super().furnish(name)
        if any(not entry.kind for entry in self._library):
            for _ in range(self.rng.poisson(self.size[0] * self.size[1] / _AREA_AN_EXTRA)):
                (self._against_wall if name == "corridor" or self.rng.random() < 0.7 else self._free_standing)(_EXTRA)

    def _seat(self, table: Pose, size: list[float], both_sides: bool) -> None:
        self._largest = _LARGEST_SEAT
        super()._seat(table, size, both_sides)
        self._largest = math.inf

    def _size(self, name: str) -> list[float]:
        self._chosen.pop(name, None)
        entries = [entry for entry in self._library if (entry.kind or _EXTRA) == name]
        if entries and (name not in CATALOGUE or self.rng.random() < _OWN_SHARE):
            entry = entries[self.rng.integers(len(entries))]
            if max((size := shape_of(entry.path).size)[:2]) <= self._largest:
                self._chosen[name] = entry
                return list(size)
        return super()._size(name)

    def _draw(self, name: str, pose: Pose, size: list[float], material: Material | None = None) -> None:
        if name not in self._chosen:
            return super()._draw(name, pose, size, material)
        entry = self._chosen[name]
        shape = shape_of(entry.path)
        self.parts.begin(entry.name, pose, size[0], size[1], shape.colour if entry.name else "")
        self.parts.model(shape.mesh)
