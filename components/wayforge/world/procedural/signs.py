"""Shop signs. A sign's colours and lettering are drawn without regard to its name."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from wayforge.contracts.frames import to_world
from wayforge.world.procedural.materials import COLOURS
from wayforge.world.scene import Mesh

TAUGHT = "BANK CAFE DELI SHOES BOOKS TOYS PIZZA HOTEL GYM POST SUSHI TEA WINE FRUIT MUSIC GIFTS".split()  # noqa: SIM905
UNTAUGHT = "BIKES TACOS FISH LAMPS SOUP VET JEANS HATS".split()  # noqa: SIM905
"""Shops bear these too, but no generated demonstration asks for one or labels it."""
WIDTH, LOW, HIGH, LETTERS = 3.9, 2.1, 3.3, 0.85  # m
_CELL, _SHEET = (104, 32), 512  # texels
_LIGHT, _DARK = ("white", "cream", "yellow", "tan"), ("black", "brown", "red", "green", "blue", "purple")


class Sign(NamedTuple):
    name: str
    pose: tuple[float, float, float]
    """Its middle. It runs along x, and faces y."""
    instance: int


def sign_mesh(signs: Sequence[Sign], rng: np.random.Generator) -> Mesh:
    """All on one texture."""
    sheet, corners, uv = Image.new("RGB", (_SHEET, _SHEET), "grey"), [], []
    for number, sign in enumerate(signs):
        cell = np.array(divmod(number, _SHEET // _CELL[0])[::-1]) * _CELL
        sheet.paste(_painted(sign.name, rng), tuple(cell))
        left, right = to_world(np.array(sign.pose), np.array([(WIDTH / 2, 0), (-WIDTH / 2, 0)]))
        corners.append([(*left, LOW), (*right, LOW), (*right, HIGH), (*left, HIGH)])
        uv.append((cell + 1 + np.array([(0, 1), (1, 1), (1, 0), (0, 0)]) * np.subtract(_CELL, 2)) / _SHEET)
    halves, count = [[0, 1, 2], [0, 2, 3]], 2 * len(signs)
    return Mesh(
        np.array(corners)[:, halves].reshape(-1, 3, 3),
        np.array(uv)[:, halves].reshape(-1, 3, 2),
        np.full((count, 3), 255, np.uint8),
        np.zeros(count, np.int32),
        np.repeat([sign.instance for sign in signs], 2).astype(np.int32),
        [np.asarray(sheet)],
        one_sided=True,
    )


def _painted(name: str, rng: np.random.Generator) -> Image.Image:
    ground, ink = (COLOURS[own] for own in rng.permutation([rng.choice(_LIGHT), rng.choice(_DARK)]))
    picture, letters = Image.new("RGB", _CELL, ground), _lettering(name, int(rng.integers(1, 4)))
    height = round(_CELL[1] * LETTERS / (HIGH - LOW) * rng.uniform(1, 1.1))
    width = min(round(len(name) * height * rng.uniform(0.8, 1.0)), _CELL[0] - 8)
    slant = rng.choice([0, 0, 0.15])
    letters = letters.transform(
        (letters.width + round(slant * letters.height), letters.height),
        Image.Transform.AFFINE,
        (1, slant, -slant * letters.height, 0, 1, 0),
    )
    corner = (_CELL[0] - width) // 2, (_CELL[1] - height) // 2
    picture.paste(ink, corner, letters.resize((width, height), Image.Resampling.BILINEAR))
    return picture


@cache
def _lettering(name: str, weight: int) -> Image.Image:
    """In Pillow's own typeface, so that it is the same on every machine."""
    mask, font = Image.new("L", (80 * len(name), 96)), ImageFont.load_default(64)
    draw, x = ImageDraw.Draw(mask), 8.0
    for letter in name:
        draw.text((x, 8), letter, 255, font, stroke_width=weight)
        x += font.getlength(letter) + 8
    return mask.crop(mask.getbbox())
