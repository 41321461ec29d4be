"""How people speak of objects and directions."""

from collections.abc import Sequence

import numpy as np

from wayforge.contracts.frames import wrap
from wayforge.world.scene import Named

_FIXTURES = "door", "pillar", "partition", "signal", "sign", "carpet", "rug", "curtain", "light", "chandelier", "window"


def speakable(item: Named) -> bool:
    return bool(item.name) and item.name.rpartition(" ")[2] not in _FIXTURES


def called(item: Named) -> str:
    """With its colour, unless that is only its pot's or its stand's."""
    plain = item.name in ("plant", "television", "floor lamp")
    return item.name if plain or not item.colour else f"{item.colour} {item.name}"


def nearest_on(item: Named, points: np.ndarray) -> np.ndarray:
    return points[..., :2].clip(item.bounds[:2], item.bounds[2:])


def gap_to(item: Named, points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(nearest_on(item, points) - points[..., :2], axis=-1)


def gap_between(one: Named, other: Named) -> float:
    apart = np.maximum(np.subtract(one.bounds[:2], other.bounds[2:]), np.subtract(other.bounds[:2], one.bounds[2:]))
    return float(np.linalg.norm(apart.clip(0)))


def turn_kind(angle: float) -> int:
    """0 to 4: straight on, a slight turn, a turn, a sharp turn, or about."""
    return int(np.searchsorted(np.radians([22, 60, 115, 155]), abs(wrap(angle))))


def side(angle: float) -> str:
    return "left" if wrap(angle) > 0 else "right"


def metres(length: float) -> str:
    return f"{max(round(length), 1)} metre{'s' * (round(length) > 1)}"


def pick(choices: Sequence[str], rng: np.random.Generator) -> str:
    return choices[int(rng.integers(len(choices)))]
