"""`wayforge jobs`, `lineage` and `share`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from wayforge_flows.cli.options import ConfigFile, Json, Overrides, Preset, Workspace

app = typer.Typer()


@app.command()
def jobs(
    preset: Preset = None, workspace: Workspace = None, config: ConfigFile = None, overrides: Overrides = None
) -> None:
    """Print the manifests that executor=kubernetes would send, in order, and then those of an edge build."""
    import yaml

    from wayforge_flows.cluster.manifests import manifests, steps_of
    from wayforge_flows.config import load_config
    from wayforge_flows.stages.chain import stages_of
    from wayforge_flows.stages.serve import BuildEngines, Drive, Export, ExportJetson

    settings, folder = load_config(preset, config, [*(overrides or []), "executor=kubernetes"], workspace)
    folder, documents = settings.kubernetes.mount / folder, []
    for kind in stages_of(settings) + [Export, Drive, ExportJetson, BuildEngines] * settings.trains:
        stage = kind(settings, folder)
        for step in steps_of(stage, stage.likely_shards()):
            documents += manifests(stage, step, folder / ".work" / f"{stage.name}-KEY")
    print(yaml.safe_dump_all(json.loads(json.dumps(documents)), sort_keys=False), end="")


@app.command()
def lineage(
    model: Annotated[str, typer.Argument(help="A models:/ URI, a Triton URL, or the RELEASE of a served answer.")],
    out: Annotated[Path | None, typer.Option(help="Download its config and its reports into this folder.")] = None,
    as_json: Json = False,
    preset: Preset = None,
    workspace: Workspace = None,
) -> None:
    """Trace a version to its run, config, commit, data and validation report, and say how to rebuild it."""
    from wayforge_flows import lineage as tracing
    from wayforge_flows.config import load_config

    found = tracing.lineage(model, load_config(preset, None, None, workspace)[1], out)
    print(json.dumps(found) if as_json else "\n".join(f"{key:<18} {value}" for key, value in found.items() if value))
    if (found["commit"] or "").endswith("-dirty"):
        typer.echo("warning: it was trained with uncommitted changes, which the commit lacks.", err=True)


@app.command()
def share(
    url: Annotated[str, typer.Argument(help="s3://BUCKET/FOLDER")],
    endpoint: Annotated[str | None, typer.Option(help="The S3 server's URL, if it is not Amazon's.")] = None,
) -> None:
    """Make DVC cache every stage's output, on the team's S3."""
    from wayforge_flows import sharing

    sharing.share(url, endpoint)
    print("Now run `dvc repro && dvc push`, and commit dvc.yaml, dvc.lock, data.dvc and .dvc/config.")
