"""What surfaces are made of."""

from typing import NamedTuple

import numpy as np

from wayforge.world.procedural.textures import FAMILIES, VARIANTS

COLOURS = {
    "white": (240, 238, 232),
    "cream": (232, 218, 188),
    "grey": (145, 147, 150),
    "black": (42, 42, 46),
    "brown": (122, 80, 50),
    "tan": (200, 158, 108),
    "red": (178, 52, 46),
    "orange": (226, 132, 48),
    "yellow": (228, 198, 72),
    "green": (72, 132, 78),
    "blue": (62, 102, 172),
    "purple": (122, 82, 150),
}
_ANY = " ".join(COLOURS)
# For each use: its texture families, its colours, and how far these may be washed towards white.
_USES = {
    "wall": (
        "plaster plaster plaster plaster stripes bricks concrete tiles wood",
        f"white white cream grey {_ANY}",
        0.8,
    ),
    "floor": (
        "planks planks planks tiles tiles fabric concrete checker",
        "tan tan brown brown grey grey cream white black blue",
        0.3,
    ),
    "wood": ("wood wood plaster", "brown brown tan tan white black grey", 0.1),
    "cloth": ("fabric fabric fabric stripes", _ANY, 0.2),
    "paint": ("plaster", _ANY, 0.1),
    "metal": ("plaster", "grey black white", 0.1),
    "white": ("plaster", "white", 0.0),
    "screen": ("plaster", "black", 0.0),
    "leaves": ("concrete", "green", 0.0),
    "card": ("plaster concrete wood shapes", "tan tan brown white", 0.2),
    "rug": ("fabric fabric stripes shapes checker", _ANY, 0.4),
    "art": ("shapes", "white", 0.0),
    "books": ("books", "white", 0.0),
}


class Material(NamedTuple):
    colour: tuple[float, ...]
    family: str = "plaster"
    variant: int = 0
    scale: float = 1.0
    """Metres that the texture covers before it repeats."""
    colour_name: str = ""


class Palette:
    """Draws materials for one building. `oddness` is the share that ignore convention, so that none is relied on."""

    def __init__(self, rng: np.random.Generator, oddness: float) -> None:
        self.rng, self.oddness = rng, oddness
        self._variant = int(rng.integers(VARIANTS))

    def __call__(self, use: str) -> Material:
        families, colours, wash = _USES[use]
        odd, family, colour, washed, scale, variant, *tint = self.rng.random(9).tolist()
        if odd < self.oddness:
            families, colours = " ".join(FAMILIES), _ANY
        family_name, colour_name = _pick(families, family), _pick(colours, colour)
        shade = [c + (255 - c) * wash * washed for c in COLOURS[colour_name]]
        return Material(
            tuple(min(c * (0.9 + 0.2 * t), 255) for c, t in zip(shade, tint, strict=True)),
            family_name,
            (self._variant + int(variant * 2)) % VARIANTS,
            0.3 if family_name == "books" else 0.7 * 3.5**scale,
            colour_name,
        )


def _pick(words: str, share: float) -> str:
    choices = words.split()
    return choices[int(share * len(choices))]
