"""Wayforge's tracker beside another, on the same test drills."""

from wayforge.contracts.errors import InputError
from wayforge.evaluation.tracking import drill_jobs, summarise_drills
from wayforge.machine import cores
from wayforge_flows.bench.request import Request
from wayforge_flows.executor import Workers


def measure(request: Request) -> list[dict]:
    """`humanoid.tracker` is the peer. Less is better in every case, so `speedup` is the peer's figure over ours."""
    config = request.config(preset="tracker")
    if not config.humanoid.tracker:
        raise InputError(
            "`bench tracker` needs a peer. Give --tracker with twist2_1017_25k.onnx from github.com/amazon-far/TWIST2, "
            "or with a tracker that you trained."
        )
    jobs = drill_jobs([None, config.humanoid.tracker], config.humanoid, config.tracker.runs, "test", config.seed)
    with Workers(min(config.workers or cores(), len(jobs))) as workers:
        records = [record for batch in workers.run(jobs) for record in batch]
    ours, peer = (_figures(summarise_drills(records, tracker)) for tracker in (0, 1))
    return [
        {
            "name": name,
            "unit": unit,
            "ours": value,
            "peer": other,
            "speedup": other / value if value and other else None,
        }
        for (name, unit, value), (_, _, other) in zip(ours, peer, strict=True)
    ]


def _figures(score: dict) -> list[tuple[str, str, float | None]]:
    errors = {f"foot error, {skill}": error for skill, error in score["foot_error"]["clean"].items()}
    errors["foot error, noisy"] = score["foot_error"]["noisy"]["all"]
    return [
        *((name, "cm", error and 100 * error) for name, error in errors.items()),
        *((f"falls, {condition}", "% of runs", 100 * share) for condition, share in score["falls"].items()),
        *((f"{name} touched, noisy", "% of runs", 100 * (1 - share)) for name, share in score["untouched"].items()),
    ]
