"""`wayforge config`, `doctor` and `bench`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from wayforge_flows.cli.options import ConfigFile, Json, Overrides, Preset, Tracker, as_overrides

app = typer.Typer()


@app.command("config")
def show_config(preset: Preset = None, config: ConfigFile = None, overrides: Overrides = None) -> None:
    """Print every setting, as a file that --config reads."""
    import yaml

    from wayforge_flows.config import load_config

    print(
        yaml.safe_dump(
            load_config(preset, config, overrides)[0].model_dump(mode="json"), sort_keys=False, allow_unicode=True
        ),
        end="",
    )


@app.command()
def doctor(
    as_json: Json = False, preset: Preset = None, config: ConfigFile = None, overrides: Overrides = None
) -> None:
    """Check what this machine can run, and exit 1 if it is broken. Or estimate what a --preset needs."""
    from wayforge_flows.doctor import examine

    if preset or config or overrides:
        from wayforge_flows.config import load_config
        from wayforge_flows.sizing import estimate, in_words

        needs = estimate(load_config(preset, config, overrides)[0])
        return print(json.dumps(needs) if as_json else in_words(needs))
    findings = examine()
    if as_json:
        print(json.dumps([finding._asdict() for finding in findings]))
    else:
        print("\n".join(f"{finding.status:<7} {finding.subject:<18} {finding.detail}" for finding in findings))
    raise typer.Exit(int(any(finding.status == "broken" for finding in findings)))


@app.command(context_settings={"allow_extra_args": True})
def bench(
    context: typer.Context,
    name: Literal["render", "splats", "generate", "grpo", "pet", "tracker", "inference", "serve", "import"],
    scenes: Annotated[
        list[Path] | None, typer.Option(metavar="PATH ...", help="Scene folders, meshes or splat files to draw.")
    ] = None,
    tracker: Tracker = None,
    policy: Annotated[
        list[str] | None, typer.Option(help="A checkpoint for inference or serve. By default, laptop and humanoid.")
    ] = None,
    preset: Annotated[str | None, typer.Option(help="For inference: time this preset's model, untrained.")] = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Measure a part of Wayforge beside its peer. The first case is the headline."""
    overrides = [*(overrides or []), *as_overrides({"humanoid.tracker": tracker})]
    if name == "render":
        from wayforge_flows.bench.render import measure

        cases = measure([*(scenes or []), *map(Path, context.args)])
    elif name == "splats":
        from wayforge_flows.bench.splats import measure_splats

        cases = measure_splats([*(scenes or []), *map(Path, context.args)])
    elif name == "generate":
        from wayforge_flows.bench.generate import measure_generate

        cases = measure_generate(overrides)
    elif name == "import":
        from wayforge_flows.bench.logs import measure_import

        cases = measure_import()
    elif name == "pet":
        from wayforge_flows.bench.pet import measure_pet

        cases = measure_pet(overrides)
    elif name == "tracker":
        from wayforge_flows.bench.tracker import measure_tracker

        cases = measure_tracker(overrides)
    elif name in ("inference", "serve"):
        from wayforge_flows.bench.inference import measure_inference, measure_untrained
        from wayforge_flows.bench.serve import measure_serve
        from wayforge_flows.config import load_config
        from wayforge_flows.policies import pin, reference_checkpoints

        settings, folder = load_config(preset, None, overrides)
        if preset and name == "inference" and not policy:
            cases = measure_untrained(settings)
        else:
            checkpoints = {own: pin(own, folder) for own in policy or ()} or {
                own: path for own, path in reference_checkpoints().items() if own != "multitask"
            }
            cases = (measure_serve if name == "serve" else measure_inference)(checkpoints, settings.device)
    else:
        from wayforge_flows.bench.grpo import measure_grpo

        cases = measure_grpo()
    cases = [case if "speedup" in case else case | {"speedup": case["ours"] / case["peer"]} for case in cases]
    if as_json:
        print(json.dumps({key: cases[0][key] for key in ("ours", "peer", "unit", "speedup")} | {"cases": cases}))
    else:
        for case in cases:
            ours, peer = ("-" if case[side] is None else f"{case[side]:.4g}" for side in ("ours", "peer"))
            ratio = f"  {case['speedup']:5.1f}x" if case["speedup"] else ""
            print(f"{case['name']:<32} {ours:>8} against {peer:>6} {case['unit']}{ratio}")
