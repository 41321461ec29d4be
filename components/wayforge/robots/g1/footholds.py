"""Gait adaptation (TANGO C.2, Edit): moves footsteps to either side of each bar, and solves the arcs that clear it."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from wayforge.contracts.frames import to_world
from wayforge.planning.distance import DistanceField
from wayforge.robots.g1.config import StepOver, Swing
from wayforge.robots.g1.gait import STEP, Walk, profile
from wayforge.robots.g1.model import FOOT_HALF_SIZE

_FOOTPRINT = np.stack(np.meshgrid(np.linspace(-1, 1, 12), [-1, 1]), -1).reshape(-1, 2) * FOOT_HALF_SIZE
_TOUCH = 0.01  # m: half the spacing of the footprint's probes, so that nothing slips between them
_SCAN = 0.01  # m between two footprints of a scan
_SHARED_BY = 4  # steps on each side of a crossing that take up its displacement


class Bar(NamedTuple):
    near: dict[int, float]
    far: dict[int, float]
    """For each side, the distances along the walk between which that foot would be over the bar."""


def tops_under(field: DistanceField, soles: np.ndarray, highest: float) -> np.ndarray:
    """z_top [N] under the footprints at poses [N, 3]: 0 where there is nothing, and infinite for a wall."""
    prints = to_world(soles[:, None], _FOOTPRINT)
    heights, tops = np.arange(_TOUCH, highest + 3 * _TOUCH, _TOUCH), np.zeros(len(soles))
    middles = np.column_stack([soles[:, :2], np.full(len(soles), highest / 2)])
    near = np.flatnonzero(field.distance(middles) < np.linalg.norm([*FOOT_HALF_SIZE, highest / 2]) + _TOUCH)
    probes = np.empty((len(near), len(heights), len(_FOOTPRINT), 3))
    probes[..., :2], probes[..., 2] = prints[near, None], heights[:, None]
    hit = field.distance(probes).min(2) < _TOUCH
    tops[near] = np.where(hit[:, -1], np.inf, (hit * heights).max(1))
    return tops


def find_bars(walk: Walk, field: DistanceField, config: StepOver) -> list[Bar]:
    """Slide each foot along its lane, and note where it is over something low."""
    along = np.arange(0, walk.travelled[-1], _SCAN)
    lane, over = np.zeros(len(along), STEP), {}
    lane["phase"], lane["widen"] = np.interp(along, walk.travelled, walk.clock), config.widen
    for side in (1, -1):
        lane["side"] = side
        tops = tops_under(field, walk.footholds(lane), config.highest)
        over[side] = (tops > 0) & np.isfinite(tops)
    bars = []
    for (span,) in ndimage.find_objects(ndimage.label(over[1] | over[-1])[0]):
        own = {side: along[span][hits[span]] if hits[span].any() else along[span] for side, hits in over.items()}
        bars.append(Bar({side: at[0] for side, at in own.items()}, {side: at[-1] for side, at in own.items()}))
    return bars


def step_over(walk: Walk, field: DistanceField, config: StepOver) -> np.ndarray:
    """The walk's steps, edited for its bars. Their number and order stay, and those far from a bar are unchanged."""
    steps = walk.steps()
    natural = np.interp(steps["phase"], walk.clock, walk.travelled)
    pinned: dict[int, float] = {}
    standing: list[int] = []
    for bar in find_bars(walk, field, config):
        # Of the natural steps, take the one that puts the crossing nearest to where they fall anyway.
        middle = (min(bar.near.values()) - config.before + max(bar.far.values()) + config.beyond) / 2
        first = standing[-1] + 2 if standing else 2
        if first >= len(steps) - 4:
            break
        last = first + int(np.argmin(np.abs((natural[:-1] + natural[1:])[first:-3] / 2 - middle)))
        side = steps["side"][last]
        stand, land = bar.near[side] - config.before, bar.far[-side] + config.beyond
        pinned.setdefault(last - 1, min(stand - config.approach, bar.near[-side] - config.before))
        pinned |= {last: stand, last + 1: land, last + 2: max(land + config.follow, bar.far[side] + config.beyond)}
        standing.append(last)
    if not standing:
        return steps

    numbers, fixed = np.arange(len(steps)), np.array(sorted(pinned))
    free = (np.abs(numbers[:, None] - fixed).min(1) >= _SHARED_BY) | (numbers < 2) | (numbers >= len(steps) - 2)
    shifts = {number: 0.0 for number in numbers[free]}
    shifts |= {
        number: np.interp(at, walk.travelled, walk.clock) - steps["phase"][number] for number, at in pinned.items()
    }
    steps["phase"] += np.interp(numbers, sorted(shifts), [shifts[number] for number in sorted(shifts)])
    steps["widen"][fixed] = config.widen
    steps["duration"][standing] = config.approach_time
    holds = walk.footholds(steps)
    for last in standing:
        for number, swing in ((last + 1, config.leading), (last + 2, config.trailing)):
            for name, value in swing.model_dump(exclude={"clearance"}).items():
                steps[name][number] = value
            steps["arc"][number] = _solve_arc(walk, field, holds[[number - 2, number]], steps[number], swing, config)
    return steps


def _solve_arc(
    walk: Walk, field: DistanceField, ends: np.ndarray, step: np.ndarray, swing: Swing, config: StepOver
) -> float:
    """Eq. 6: the lowest peak that keeps the whole sole `clearance` above the bar at every phase that it is over it."""
    phase = np.linspace(0, 1, 101)[1:-1]
    soles = walk.swing(ends[0], ends[1], step, phase)
    tops = tops_under(field, soles[:, [0, 1, 3]], config.highest)
    over = ndimage.binary_dilation((tops > 0) & np.isfinite(tops))
    top = tops[np.isfinite(tops)].max(initial=0)
    return float(((top + swing.clearance - soles[:, 2]) / profile(phase, swing.peak))[over].max(initial=0))
