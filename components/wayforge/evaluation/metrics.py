"""Scores over episodes, each with a 95% interval."""

import math
from statistics import fmean, stdev

_Z = 1.959964
RATES, MEANS = ("sr", "osr", "cr"), ("spl", "ne")


def wilson(hits: float, count: int) -> tuple[float, float]:
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def summarise(records: list[dict]) -> dict:
    """SR, OSR and CR with Wilson intervals; SPL and NE with normal ones."""
    count = len(records)
    values = {name: [float(record[name]) for record in records] for name in RATES + MEANS}
    means = {name: fmean(column) for name, column in values.items()}
    intervals = {name: wilson(sum(values[name]), count) for name in RATES}
    for name in MEANS:
        half = _Z * stdev(values[name]) / math.sqrt(count) if count > 1 else means[name]
        intervals[name] = max(means[name] - half, 0.0), means[name] + half
    outcomes = [record["outcome"] for record in records]
    return {
        "episodes": count,
        **means,
        "intervals": intervals,
        "slight_detours": sum(record["slight_detour"] for record in records),
        "outcomes": {outcome: outcomes.count(outcome) for outcome in sorted(set(outcomes))},
    }
