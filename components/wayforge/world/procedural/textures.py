"""Tiling textures, drawn from a seed. Most are near white, and take their colour from the surface."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import ndimage

SIZE = 128
VARIANTS = 64
_Y, _X = np.mgrid[:SIZE, :SIZE] / SIZE
Generator = np.random.Generator


def _noise(rng: Generator, blur: float | tuple[float, float]) -> np.ndarray:
    noise = ndimage.gaussian_filter(rng.standard_normal((SIZE, SIZE)), blur, mode="wrap")
    return (noise - noise.mean()) / noise.std()


def _courses(rng: Generator, across: int, down: int, stagger: float, spread: float) -> np.ndarray:
    """Rows of blocks with joints between them: tiles, planks and bricks."""
    row = (_Y * down).astype(int)
    x = (_X * across + row * stagger) % across
    shade = 0.85 + spread * rng.uniform(-1, 1, (down, across))[row, x.astype(int)]
    joint = ((_Y * down) % 1 < down * 1.5 / SIZE) | (x % 1 < across * 1.5 / SIZE)
    return np.where(joint, rng.uniform(0.35, 1.0), shade)


def _shapes(rng: Generator) -> np.ndarray:
    """Overlapping coloured shapes: paintings, patterned cloth and printed packaging."""
    picture = np.ones((SIZE, SIZE, 3)) * rng.uniform(0.2, 1, 3)
    saturation = rng.uniform(0.1, 0.8)
    for _ in range(rng.integers(6, 40)):
        dx, dy = (np.abs((axis - rng.random()) % 1 - 0.5) / rng.uniform(0.02, 0.25) for axis in (_X, _Y))
        inside = np.hypot(dx, dy) < 1 if rng.random() < 0.5 else np.maximum(dx, dy) < 1
        picture[inside] = rng.uniform(0.15, 1) * (1 - saturation * rng.random(3))
    return picture


def _books(rng: Generator) -> np.ndarray:
    spine = np.cumsum(rng.random(SIZE) < 0.2)[(_X * SIZE).astype(int)]
    return np.where((rng.uniform(0, 0.3, SIZE)[spine] < _Y)[..., None], rng.uniform(0.15, 0.9, (SIZE, 3))[spine], 0.12)


def _checker(rng: Generator) -> np.ndarray:
    count = rng.choice([2, 4, 8])
    return 1 - rng.uniform(0.1, 0.7) * (((_X * count).astype(int) + (_Y * count).astype(int)) % 2)


def _tiles(rng: Generator) -> np.ndarray:
    count = int(rng.choice([1, 2, 4, 6]))
    return _courses(rng, count, count, 0, rng.uniform(0, 0.1)) + 0.03 * _noise(rng, 3)


FAMILIES: dict[str, Callable[[Generator], np.ndarray]] = {
    "plaster": lambda rng: 0.93 + rng.uniform(0, 0.025) * _noise(rng, rng.uniform(0.6, 5)),
    "fabric": lambda rng: 0.85 + rng.uniform(0.02, 0.1) * _noise(rng, rng.uniform(0.4, 1.5)),
    "concrete": lambda rng: 0.8 + rng.uniform(0.02, 0.1) * _noise(rng, rng.uniform(3, 12)) + 0.03 * _noise(rng, 0.8),
    "wood": lambda rng: 0.82 + rng.uniform(0.03, 0.1) * _noise(rng, (0.8, 14)),
    "planks": lambda rng: (
        _courses(rng, int(rng.integers(1, 3)), int(rng.choice([4, 8, 12])), 0.37, rng.uniform(0.03, 0.2))
        + 0.04 * _noise(rng, (0.7, 10))
    ),
    "bricks": lambda rng: _courses(rng, 4, int(rng.choice([6, 12])), 0.5, 0.12) + 0.04 * _noise(rng, 1),
    "stripes": lambda rng: 1 - rng.uniform(0.08, 0.5) * ((_X * rng.choice([2, 4, 8])) % 1 < rng.uniform(0.15, 0.6)),
    "tiles": _tiles,
    "checker": _checker,
    "shapes": _shapes,
    "books": _books,
}


@cache
def texture(family: str, variant: int) -> np.ndarray:
    """[SIZE, SIZE, 3] uint8."""
    picture = np.atleast_3d(FAMILIES[family](np.random.default_rng([variant, *family.encode()])))
    return (np.broadcast_to(picture, (SIZE, SIZE, 3)).clip(0, 1) * 255).astype(np.uint8)
