"""The Prefect flows. Tasks cache and persist nothing: each stage's manifest alone decides what is reused."""

from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE

from wayforge.contracts.errors import InputError
from wayforge.evaluation.metrics import MEANS, RATES
from wayforge_flows.config import RunConfig, load_config
from wayforge_flows.policies import fitted_to, pin
from wayforge_flows.progress import execute_visibly
from wayforge_flows.stage import Stage
from wayforge_flows.stages.assess import Assess
from wayforge_flows.stages.chain import stages_of
from wayforge_flows.stages.generate import Generate
from wayforge_flows.stages.score import trainers
from wayforge_flows.stages.serve import BuildEngines, Drive, Export, ExportJetson
from wayforge_flows.stages.tracker import FILE, Drill, Imitate, Motions, RecordTracker, Reinforce
from wayforge_flows.stages.validate import Validate
from wayforge_flows.trial import conditions
from wayforge_flows.workspace import claimed, write_summary


def _worth_retrying(_task: Any, _run: Any, state: Any) -> bool:
    """A crashed worker is retried, and resumes. Bad input would only fail again."""
    return not isinstance(state.data, InputError)


@task(retries=2, retry_delay_seconds=2, retry_condition_fn=_worth_retrying, cache_policy=NO_CACHE, persist_result=False)
def _run_stage(stage: Stage) -> dict:
    bar: Any = create_progress_artifact(0, description=stage.name)
    manifest = execute_visibly(stage, lambda share: update_progress_artifact(bar, 100 * share))
    update_progress_artifact(bar, 100)
    return manifest


def _run(config: RunConfig, workspace: Path, *stages: type[Stage]) -> dict[str, dict]:
    return {stage.name: _run_stage.with_options(name=stage.name)(stage(config, workspace)) for stage in stages}


@flow(name="wayforge-navigator", persist_result=False)
def navigator(
    preset: str | None = None,
    workspace: str | None = None,
    config: str | None = None,
    overrides: list[str] | None = None,
) -> dict:
    """From scenes to a policy that has driven through Triton. Returns the contents of `summary.json`."""
    from wayforge_flows.registry import Registry, explained

    settings, folder = load_config(preset, config, overrides, workspace)
    with claimed(folder), explained():
        manifests = _run(settings, folder, *stages_of(settings))
        if settings.trains and Registry(folder).champion(settings.registry.name):
            manifests |= _run(settings, folder, Export, Drive)
        return write_summary(
            folder, manifests, conditions(settings), {name: own.folder for name, own in trainers(settings).items()}
        )


@flow(name="wayforge-dataset", persist_result=False)
def dataset(
    preset: str | None = None,
    workspace: str | None = None,
    config: str | None = None,
    overrides: list[str] | None = None,
) -> dict:
    """From scenes to a validated dataset."""
    settings, folder = load_config(preset, config, overrides, workspace)
    with claimed(folder):
        return _run(settings, folder, Generate, Validate)


@flow(name="wayforge-evaluation", persist_result=False)
def evaluation(
    model: str | None = None,
    preset: str | None = None,
    workspace: str | None = None,
    config: str | None = None,
    overrides: list[str] | None = None,
) -> dict:
    """Score a `models:/` URI, by default the champion, and record that in MLflow."""
    from wayforge_flows.records import provenance, recorded_run
    from wayforge_flows.registry import Registry, explained

    settings, folder = load_config(preset, config, overrides, workspace)
    with claimed(folder), explained():
        version = (registry := Registry(folder)).version(model or settings.registry.champion)
        checkpoint = pin(uri := f"models:/{version.name}/{version.version}", folder)
        settings = fitted_to(checkpoint, settings.model_copy(update={"export": checkpoint}))
        manifest = _run(settings, folder, Assess)["assess"]
        metrics = [(f"test/{key}", manifest["result"][key], 0) for key in RATES + MEANS]
        work, tags = Path(f"assess-{manifest['key'][:16]}"), provenance() | {"model": uri}
        with recorded_run(registry, version.name, work, tags, conditions(settings), metrics) as run:
            registry.client.set_model_version_tag(version.name, version.version, "evaluation_run", run)
    return manifest["result"] | {"model": uri}


@flow(name="wayforge-edge", persist_result=False)
def edge(
    model: str | None = None,
    preset: str | None = None,
    workspace: str | None = None,
    config: str | None = None,
    overrides: list[str] | None = None,
) -> dict:
    """A model's Jetson bundle, with its engines built, checked and timed. `device=cpu` checks it without a Jetson."""
    settings, folder = load_config(preset, config, overrides, workspace)
    with claimed(folder):
        settings = settings.model_copy(update={"export": model or settings.released})
        return _run(settings, folder, ExportJetson, BuildEngines)["engines"]["result"]


@flow(name="wayforge-tracker", persist_result=False)
def tracker(
    preset: str | None = "tracker",
    workspace: str | None = None,
    config: str | None = None,
    overrides: list[str] | None = None,
) -> dict:
    """From motions to a whole-body tracker for the G1, scored beside its teacher and recorded in MLflow."""
    settings, folder = load_config(preset, config, overrides, workspace)
    with claimed(folder):
        manifests = _run(settings, folder, Motions, Imitate, Reinforce, Drill, RecordTracker)
    return {
        "file": str(folder / Reinforce.folder / FILE),
        **manifests["drill"]["result"],
        **manifests["record"]["result"],
    }
