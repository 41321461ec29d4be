"""The stages of a run, in order."""

from wayforge_flows.config import RunConfig
from wayforge_flows.stage import Stage
from wayforge_flows.stages.dagger import dagger_stages
from wayforge_flows.stages.generate import Generate
from wayforge_flows.stages.register import Register
from wayforge_flows.stages.reports import report_of
from wayforge_flows.stages.score import Gate
from wayforge_flows.stages.train import Posttrain, Train
from wayforge_flows.stages.validate import Validate


def stages_of(config: RunConfig) -> list[type[Stage]]:
    """Up to the registry. What follows depends on there being a champion."""
    if not config.trains:
        return [Generate, Validate, report_of(config)]
    training: list[type[Stage]] = [Train, *dagger_stages(config), *[Posttrain] * config.planar]
    return [Generate, Validate, *training, Gate, report_of(config), Register]
