"""A building's fabric: floors, ceilings, walls, doors, windows and pictures."""

import math

from wayforge.world.procedural.builder import Builder, Rect
from wayforge.world.procedural.layout import Door, Space
from wayforge.world.procedural.materials import Material, Palette

WALL = 0.06  # m: each room's half of a wall
DOOR_HEIGHT = 2.05
_DAYLIGHT = Material((215, 235, 255))


def _strip(axis: int, at: float, thickness: float, low: float, high: float) -> Rect:
    near, far = sorted((at, at + thickness))
    return (near, low, far, high) if axis == 0 else (low, near, high, far)


def build_shell(parts: Builder, palette: Palette, spaces: list[Space], doors: list[Door], ceiling: float) -> None:
    rng = palette.rng
    floor, paint, trim, overhead = palette("floor"), palette("wall"), palette("wood"), palette("white")
    skirting = rng.uniform(0.06, 0.15) if rng.random() < 0.6 else 0.0
    outline = [extreme(space.rect[k] for space in spaces) for k, extreme in enumerate((min, min, max, max))]
    parts.building()
    for index, (rect, _) in enumerate(spaces):
        wall = paint if rng.random() < 0.5 else palette("wall")
        dado = (rng.uniform(0.5, 1.2), palette("wall")) if rng.random() < 0.15 else (skirting, trim)
        parts.slab(rect, -0.1, 0, floor if rng.random() < 0.55 else palette("floor"))
        parts.slab(rect, ceiling, ceiling + 0.1, overhead)
        for side in range(4):
            axis, at, inward = side % 2, rect[side], 1 if side < 2 else -1
            gaps = sorted(
                (d.low, d.high) for d in doors if index in d.spaces and d.axis == axis and abs(d.at - at) < 1e-6
            )
            edges = [rect[1 - axis], *(edge for gap in gaps for edge in gap), rect[3 - axis]]
            for low, high in gaps:
                parts.slab(_strip(axis, at, inward * WALL, low, high), DOOR_HEIGHT, ceiling, wall)
            for low, high in zip(edges[::2], edges[1::2], strict=True):
                parts.slab(_strip(axis, at, inward * WALL, low, high), 0, ceiling, wall)
                if dado[0]:
                    parts.slab(_strip(axis, at + inward * WALL, inward * 0.012, low, high), 0, *dado)
                if high - low > 2 and rng.random() < 0.7:
                    _hang(parts, palette, axis, at + inward * WALL, inward, (low, high), at == outline[side], trim)
    for door in doors:
        if door.width < 1.3:
            _frame(parts, door, trim)


def _hang(
    parts: Builder,
    palette: Palette,
    axis: int,
    at: float,
    inward: int,
    wall: tuple[float, float],
    outer: bool,
    trim: Material,
) -> None:
    """A window on an outer wall, or a picture on an inner one."""
    rng = palette.rng
    width = rng.uniform(0.9, 1.6) if outer else rng.uniform(0.5, 1.2)
    low = rng.uniform(wall[0] + 0.2, wall[1] - 0.2 - width)
    sill, top = (rng.choice([0.15, 0.9, 0.9]), 2.1) if outer else (1.2, rng.uniform(1.6, 2.0))
    parts.slab(_strip(axis, at, inward * 0.02, low, low + width), sill, top, trim)
    panes = 2 if outer else 1
    for pane in range(panes):
        span = low + pane * width / panes + 0.04, low + (pane + 1) * width / panes - 0.04
        parts.slab(
            _strip(axis, at, inward * 0.025, *span), sill + 0.05, top - 0.05, _DAYLIGHT if outer else palette("art")
        )


def _frame(parts: Builder, door: Door, trim: Material) -> None:
    near, thickness = door.at - WALL - 0.02, 2 * WALL + 0.04
    for edge in (door.low - 0.06, door.high - 0.005):
        parts.slab(_strip(door.axis, near, thickness, edge, edge + 0.065), 0, DOOR_HEIGHT, trim)
    parts.slab(
        _strip(door.axis, near, thickness, door.low - 0.06, door.high + 0.06),
        DOOR_HEIGHT - 0.005,
        DOOR_HEIGHT + 0.07,
        trim,
    )


def hang_door(parts: Builder, palette: Palette, door: Door, spaces: list[Space]) -> None:
    """An open leaf, hinged at the jamb nearer to a corner and swung into a room, never into a corridor."""
    rect = min((spaces[index] for index in door.spaces), key=lambda space: space.corridor).rect
    inward = 1 if abs(rect[door.axis] - door.at) < 1e-6 else -1
    before, after = door.low - rect[1 - door.axis], rect[3 - door.axis] - door.high
    hinge, away = (door.low - 0.03, -1) if before < after else (door.high + 0.03, 1)
    swing = math.asin(min(max(min(before, after) - 0.15, 0) / door.width, 0.985))
    through, along = inward * math.cos(swing), away * math.sin(swing)
    centre = door.at + inward * (WALL + 0.03) + through * door.width / 2, hinge + along * door.width / 2
    pose = (
        (*centre, math.atan2(along, through)) if door.axis == 0 else (centre[1], centre[0], math.atan2(through, along))
    )
    wood = palette("wood")
    parts.begin("door", pose, door.width, 0.04, wood.colour_name)
    parts.box(0, 0, door.width, 0.04, 0.01, DOOR_HEIGHT - 0.02, wood)
    parts.box(door.width / 2 - 0.1, 0, 0.12, 0.12, 1.0, 1.03, palette("metal"))


def approach(door: Door) -> Rect:
    """The floor on both sides of a door that furniture must leave free."""
    return _strip(door.axis, door.at - 1.1, 2.2, door.low - 0.15, door.high + 0.15)
