"""The whole flow, and each stage alone."""

import importlib
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from wayforge_flows.cli.options import ConfigFile, Overrides, Preset, Tracker, Workspace, as_overrides

app = typer.Typer()


@app.command()
def run(
    preset: Preset = None, workspace: Workspace = None, config: ConfigFile = None, overrides: Overrides = None
) -> None:
    """Run every stage, from scenes to a served policy. It resumes where it was stopped."""
    settings, folder, summary = _run_flow("navigator", preset, workspace, config, overrides)
    print()
    for name, score in summary["evaluation"].items():
        rates = "SR {:.1%} ({:.1%} to {:.1%})".format(score["sr"], *score["intervals"]["sr"])
        print(f"{name}: {rates}, SPL {score['spl']:.2f} on {score['episodes']} episodes.")
    if score["split_by"] == "region":
        print("Those are in one region of the site, and it trained in another.")
    if logs := summary.get("logs"):
        print(f"Waypoint error {logs['waypoint_error']:.3f} m on {logs['recordings']} held-out recordings.")
    if not settings.trains:
        kept, tried = (summary["generated"][key] for key in ("episodes", "tried"))
        print(f"That is the expert on the {score['robot']}. The dataset keeps {kept} of {tried} motions.")
    else:
        _print_release(settings.registry.name, summary["registry"], summary["triton"], folder)
    print(f"Report: {folder / 'report.html'}")


@app.command("tracker")
def train_tracker(
    tracker: Tracker = None, workspace: Workspace = None, config: ConfigFile = None, overrides: Overrides = None
) -> None:
    """Train a whole-body tracker for the G1, with --tracker as its teacher. It resumes where it was stopped."""
    overrides = [
        *(overrides or []),
        *as_overrides({"humanoid.tracker": tracker, "humanoid.physics": True}),
    ]
    result = _run_flow("tracker", "tracker", workspace, config, overrides)[2]
    for name in ("trained", "teacher"):
        error, falls = result[name]["foot_error"]["clean"]["all"], result[name]["falls"]
        print(
            f"{name}: "
            + (f"foot error {100 * error:.1f} cm" if error else "it fell in every run of a skill")
            + ", falls "
            + ", ".join(f"{share:.0%} {condition}" for condition, share in falls.items())
        )
    print(f"It is version {result['version']} of `tracker` in MLflow. Use it with --tracker {result['file']}")


def _run_flow(
    name: str, preset: str | None, workspace: Path | None, config: Path | None, overrides: list[str] | None
) -> tuple[Any, Path, dict]:
    """The config, the workspace, and what the flow returned."""
    from wayforge_flows.config import load_config
    from wayforge_flows.executor import preload
    from wayforge_flows.workspace import claimed

    settings, folder = load_config(preset, config, overrides, workspace)
    with claimed(folder):
        preload("wayforge.models.checkpoint")  # torch and transformers, which would cost each stage 5 s
        from wayforge_flows import flows
        from wayforge_flows.prefect_server import prefect_api

        with prefect_api(folder):
            return (
                settings,
                folder,
                getattr(flows, name)(preset, str(folder), str(config) if config else None, overrides),
            )


def _print_release(name: str, registry: dict, served: dict, folder: Path) -> None:
    version = f"{name} version {registry['versions'][registry['chosen']]} ({registry['chosen']})"
    print(
        f"{version} was promoted to champion."
        if registry["promoted"]
        else f"{version} was not promoted: {registry['refusal']}."
    )
    if "unavailable" in served:
        print(f"Triton did not run: {served['unavailable']}")
    else:
        print(f"Through Triton, {served['same_as_in_process']} of {served['episodes']} drove as in process.")
        print(f"Serve:  wayforge serve --policy models:/{name}@champion --workspace {folder}")


def _run_stages(
    names: list[str], preset: str | None, workspace: Path | None, config: Path | None, overrides: list[str] | None
) -> None:
    from wayforge_flows.config import load_config
    from wayforge_flows.progress import execute_visibly
    from wayforge_flows.workspace import claimed

    settings, folder = load_config(preset, config, overrides, workspace)
    stages: list[Any] = []
    for name in names:
        module, kind = name.split(".")
        found = getattr(importlib.import_module(f"wayforge_flows.stages.{module}"), kind)
        found = found if isinstance(found, type) else found(settings)  # some depend on the config
        stages += found if isinstance(found, list) else [found]
    with claimed(folder):
        for stage in stages if settings.trains else stages[-1:]:  # with no model, nothing before the last is of use
            execute_visibly(stage(settings, folder))
    print(folder / stage.folder)


def _add_stage_command(command: str, description: str, *stages: str) -> None:
    @app.command(command, help=description)
    def _(
        preset: Preset = None, workspace: Workspace = None, config: ConfigFile = None, overrides: Overrides = None
    ) -> None:
        _run_stages(list(stages), preset, workspace, config, overrides)


_add_stage_command("generate", "Record demonstrations as a LeRobot v3 dataset.", "generate.Generate")
_add_stage_command("validate", "Check the dataset with Great Expectations.", "validate.Validate")


@app.command()
def train(
    preset: Preset = None,
    workspace: Workspace = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    init: Annotated[str | None, typer.Option(help="Continue this checkpoint folder or models:/ URI.")] = None,
) -> None:
    """Train the model by imitation, on data that has passed validation; then any DAgger rounds."""
    overrides = [*(overrides or []), *as_overrides({"sft.init": init})]
    _run_stages(["validate.Validate", "train.Train", "dagger.dagger_stages"], preset, workspace, config, overrides)


_add_stage_command("posttrain", "Post-train the slow system by GRPO.", "train.Posttrain")
_add_stage_command("gate", "Choose between SFT and GRPO on the validation scenes.", "score.Gate")
_add_stage_command(
    "report", "Score on the test scenes, beside baselines and controls.", "score.Gate", "reports.report_of"
)
_add_stage_command(
    "register",
    "Record the run in MLflow, and promote it if it passes the gate.",
    "score.Gate",
    "reports.report_of",
    "register.Register",
)


@app.command()
def export(
    target: Literal["triton", "jetson"] = "triton",
    policy: Annotated[str | None, typer.Option(help="A checkpoint folder or models:/ URI, in its place.")] = None,
    build: Annotated[bool, typer.Option("--build", help="Also build the bundle's engines, on a Jetson.")] = False,
    preset: Preset = None,
    workspace: Workspace = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Write the champion as a Triton model repository, or as a bundle for a Jetson."""
    overrides = [*(overrides or []), *as_overrides({"export": policy})]
    stages = ["serve.Export"] if target == "triton" else ["serve.ExportJetson", *["serve.BuildEngines"] * build]
    _run_stages(stages, preset, workspace, config, overrides)


_add_stage_command("drive", "Drive episodes through Triton, and compare them with the checkpoint's own.", "serve.Drive")
