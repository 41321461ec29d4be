"""TANGO's Tables 4 and 5, and the controls that show what a whole-body policy attends to."""

from pathlib import Path

from wayforge.contracts.errors import InputError
from wayforge.evaluation.metrics import summarise
from wayforge.models.manifest import read_manifest
from wayforge_flows.config import RunConfig, with_settings
from wayforge_flows.executor import Workers
from wayforge_flows.policies import check_task
from wayforge_flows.progress import console, execute_visibly
from wayforge_flows.stages.generate import Generate
from wayforge_flows.stages.train import Train
from wayforge_flows.trial import trials
from wayforge_flows.workspace import claimed

_RETRAINING = 10  # times fewer scenes and steps than the run had, for the model that unlearns motion editing


def ablate(config: RunConfig, workspace: Path, checkpoint: Path, other_tracker: Path | None) -> dict[str, dict]:
    """Scores on the test episodes, by variant."""
    check_task(checkpoint, "traverse")
    variants: dict[str, tuple[RunConfig, Path, str | None]] = {
        "whole-body": (config, checkpoint, None),
        "no real-time chunking": (config, checkpoint, "no-rtc"),
        "planar, under physics": (config, checkpoint, "planar"),
        "planar, teleported": (with_settings(config, {"humanoid": {"physics": False}}), checkpoint, "planar"),
        "another instruction": (config, checkpoint, "other-instruction"),
        "beams removed": (config, checkpoint, "no-beam"),
    }
    if other_tracker:
        from wayforge.robots.g1.tracker import open_tracker

        open_tracker(str(other_tracker))  # a wrong file is refused now, not after the training below
        variants[other_tracker.name] = (
            with_settings(config, {"humanoid": {"tracker": str(other_tracker)}}),
            checkpoint,
            None,
        )
    variants["no motion editing"] = config, _unedited(config, workspace / "no-editing", checkpoint), None
    scores, sources = {}, config.scenes.test.sources("test", config.seed)
    with Workers(config.processes) as workers:
        for name, (settings, policy, control) in variants.items():
            console.print(f"scoring    {name}")
            batches = workers.run(trials(settings, str(policy), sources, config.evaluate.episodes, control))
            if records := [record for batch in batches for record in batch]:
                scores[name] = summarise(records)
    return scores


def _unedited(config: RunConfig, workspace: Path, checkpoint: Path) -> Path:
    """The checkpoint, trained on until it walks as the plain gait does. Such motions collide, so none is filtered."""
    if not config.sft.whole_body.steps:
        raise InputError("the ablation without motion editing needs sft.whole_body.steps. Give the run's --preset.")
    changes = {
        "humanoid": {"editing": {"enabled": False}, "rig": read_manifest(checkpoint)["rig"]},
        "scenes": {"train": {"generated": -(-config.scenes.train.generated // _RETRAINING)}},
        "generate": {"filtered": False},
        "sft": {
            "init": str(checkpoint),
            "datasets": {},
            "whole_body": {"steps": -(-config.sft.whole_body.steps // _RETRAINING)},
        },
    }
    with claimed(workspace):
        for stage in (Generate, Train):
            execute_visibly(stage(with_settings(config, changes), workspace))
    return workspace / Train.folder / "policy"
