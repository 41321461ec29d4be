"""`wayforge bench`."""

import importlib
import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from wayforge.contracts.errors import InputError
from wayforge_flows.cli.options import Json, Overrides, Tracker, as_overrides

app = typer.Typer()
_USUAL = "render", "loader", "grpo", "evaluate", "generate"
_Name = Literal[
    "render", "loader", "grpo", "evaluate", "generate", "splats", "pet", "tracker", "inference", "serve", "import"
]


@app.command(context_settings={"allow_extra_args": True})
def bench(
    context: typer.Context,
    name: Annotated[_Name | None, typer.Argument(help=f"By default, each of {', '.join(_USUAL)}.")] = None,
    scenes: Annotated[
        list[Path] | None, typer.Option(metavar="PATH ...", help="Scene folders, meshes or splat files to draw.")
    ] = None,
    tracker: Tracker = None,
    policy: Annotated[
        list[str] | None, typer.Option(help="A checkpoint for evaluate, inference or serve, if not the reference ones.")
    ] = None,
    preset: Annotated[str | None, typer.Option(help="For inference or grpo: this preset's model, untrained.")] = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Measure parts of Wayforge beside their peers. The first case of each is its headline."""
    from wayforge_flows.bench.request import Request

    paths, changes = [*(scenes or []), *map(Path, context.args)], as_overrides({"humanoid.tracker": tracker})
    request, results = Request(paths, policy or [], preset, [*(overrides or []), *changes]), {}
    for part in [name] if name else _USUAL:
        module = importlib.import_module(f"wayforge_flows.bench.{'logs' if part == 'import' else part}")
        try:
            cases = module.measure(request)
        except InputError as error:
            if name:
                raise
            typer.echo(f"{part} was not measured: {error}", err=True)
            continue
        cases = [case if "speedup" in case else case | {"speedup": case["ours"] / case["peer"]} for case in cases]
        results[part] = {key: cases[0][key] for key in ("ours", "peer", "unit", "speedup")} | {"cases": cases}
        for case in () if as_json else cases:
            print(f"{part:<10}{_in_words(case)}", flush=True)
    if as_json:
        print(json.dumps(results[name] if name else results))
    raise typer.Exit(int(not name and len(results) < len(_USUAL)))


def _in_words(case: dict) -> str:
    ours, peer = (case[side] and f"{float(f'{case[side]:.4g}'):g}" for side in ("ours", "peer"))
    ratio = f"  {case['speedup']:.1f}x" if case["speedup"] else ""
    return f"{case['name']:<40} {ours or '-':>8}" + (f" against {peer:>6}" if peer else "") + f" {case['unit']}{ratio}"
