"""`wayforge episodes`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from wayforge.contracts.errors import InputError
from wayforge_flows.cli.scene import Height, Radius, body_of

app = typer.Typer(help="Exchange episodes with other benchmarks.", no_args_is_help=True)


@app.command()
def export_abot(
    file: Annotated[Path, typer.Argument(help="Point-goal or POI episodes, from `wayforge evaluate --save-episodes`.")],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    radius: Radius = 0.2,
    height: Height = 0.8,
) -> None:
    """Write episodes and their scenes for ABot-N1's evaluator."""
    from wayforge.evaluation.abot.export import export_episodes
    from wayforge.evaluation.benchmark import load_episodes

    episodes = load_episodes(file, None)
    export_episodes(episodes, body_of(radius, height), out)
    print(f"{out}: {len(episodes):,} episodes in {len({episode.scene for episode in episodes}):,} scenes.")


@app.command(context_settings={"allow_extra_args": True})
def import_vlnce(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="An R2R or RxR split, such as val_unseen.json.gz.")],
    scenes: Annotated[list[Path], typer.Option(metavar="DIR ...", help="Imported scenes, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The episode file to write.")],
    language: Annotated[str, typer.Option(help="Keep only this one of RxR's, such as en or en-US.")] = "",
    units: Annotated[
        Literal["m", "file"] | None,
        typer.Option(help="For a mesh that was scaled at import: whether the episodes are in metres or its units."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    radius: Radius = 0.2,
    height: Height = 0.8,
) -> None:
    """Turn VLN-CE episodes into an episode file for the instruction task."""
    from wayforge.evaluation.benchmark import write_episodes
    from wayforge.evaluation.vlnce import MISSING, place_episodes, read_vlnce

    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Give --overwrite, or another --out.")
    given, folders = read_vlnce(file), [*scenes, *map(Path, context.args)]
    episodes, causes = place_episodes(given, folders, body_of(radius, height), units, language)
    left_out = "".join(f"\n{count:>8,}  {cause}" for cause, count in causes.most_common())
    if not episodes:
        hint = f"\nA scene is found by its mesh's name or its folder's, such as {given[0].scene}."
        raise InputError(f"no episode of {file} can be used:{left_out}{hint if MISSING in causes else ''}")
    write_episodes([asdict(episode) for episode in episodes], out, "instruction")
    print(f"{out}: {len(episodes):,} of {len(given):,} episodes." + (left_out and f" Left out:{left_out}"))
