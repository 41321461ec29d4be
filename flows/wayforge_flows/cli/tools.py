"""`wayforge config` and `doctor`."""

import json

import typer

from wayforge_flows.cli.options import ConfigFile, Json, Overrides, Preset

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
