"""Evaluation as the command runs it, beside the same loop with one episode at a time."""

import time
from functools import partial
from pathlib import Path

from wayforge_flows.bench.request import Request
from wayforge_flows.config import RunConfig, with_settings
from wayforge_flows.executor import Workers
from wayforge_flows.policies import fitted_to, open_policy
from wayforge_flows.trial import Trial, trials


def measure(request: Request) -> list[dict]:
    return [_case(checkpoint, request.config()) for checkpoint in request.checkpoints("laptop").values()]


def _case(checkpoint: Path, config: RunConfig) -> dict:
    """Each side makes its scenes and draws its episodes too, in workers that have loaded their libraries."""
    config = fitted_to(str(checkpoint), config)
    sources, count = config.scenes.test.sources("test", config.seed), config.evaluate.episodes
    warm_up = trials(config, str(checkpoint), config.scenes.validation.sources("validation", config.seed)[:1], 1)
    singly = trials(with_settings(config, {"evaluate": {"batch": 1}}), str(checkpoint), sources, count)
    sides: dict[str, tuple[int, list]] = {
        "ours": (config.processes, trials(config, str(checkpoint), sources, count)),
        "peer": (1, [partial(_in_turn, singly)]),
    }
    case: dict = {"name": f"{checkpoint.name}, {config.processes} workers", "unit": "episodes/s"}
    for side, (processes, jobs) in sides.items():
        with Workers(processes) as workers:
            workers.run(warm_up * processes)
            started = time.perf_counter()
            records = [record for batch in workers.run(jobs) for record in batch]
            case[side] = count / (time.perf_counter() - started)
        case[f"{side}_sr"] = sum(record["sr"] for record in records) / count
    return case


def _in_turn(singly: list[Trial]) -> list[dict]:
    policy = open_policy(singly[0].policy, singly[0].config.device)
    return [record for trial in singly for record in trial(policy)]
