"""Scores over episodes, each with a 95% interval."""

import math
from statistics import fmean, stdev

_Z = 1.959964
RATES, MEANS = ("sr", "osr", "cr"), ("spl", "ne")
_OWN_RATES = "sr_1m", "falls", "untouched", "ducked", "reference_clear", "kept"
_OWN_MEANS = "ndtw", "dtg", "tracking_rate", "violations"
TRACES = "path", "pixels", "targets", "reasoning"  # the long parts of a record


def wilson(hits: float, count: int) -> tuple[float, float]:
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def normal(values: list[float]) -> tuple[float, float]:
    """For the mean of values that are not negative."""
    mean = fmean(values)
    half = _Z * stdev(values) / math.sqrt(len(values)) if len(values) > 1 else mean
    return max(mean - half, 0.0), mean + half


def summarise(records: list[dict]) -> dict:
    """Rates with Wilson intervals, and SPL and NE with normal ones. Also by obstacle, or by group."""
    outcomes = [record["outcome"] for record in records]
    score = _scores(records) | {"outcomes": {outcome: outcomes.count(outcome) for outcome in sorted(set(outcomes))}}
    if "kinds" not in records[0]:
        groups = dict[str, list[dict]]()
        for record in records:
            groups.setdefault(record["episode"]["facts"].get("group", ""), []).append(record)
        score["slight_detours"] = sum(record.get("slight_detour", 0) for record in records)
        return score | {"by_kind": {name: _scores(own) for name, own in groups.items() if name}}
    jumps = [record["seam_jump"] for record in records if record["seam_jump"] is not None]
    score["seam_jump"] = fmean(jumps) if jumps else None
    kinds = sorted({kind for record in records for kind in record["kinds"]})
    return score | {"by_kind": {kind: _scores([one for one in records if kind in one["kinds"]]) for kind in kinds}}


def _scores(records: list[dict]) -> dict:
    names = [name for name in RATES + _OWN_RATES + MEANS + _OWN_MEANS if all(name in record for record in records)]
    values = {name: [float(record[name]) for record in records] for name in names}
    intervals = {
        name: wilson(sum(own), len(own)) if name in RATES + _OWN_RATES else normal(own) for name, own in values.items()
    }
    return {"episodes": len(records), **{name: fmean(own) for name, own in values.items()}, "intervals": intervals}
