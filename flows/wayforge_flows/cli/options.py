"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Preset = Annotated[str | None, Option(help="laptop (the default), smoke or smolvlm.", show_default=False)]
Workspace = Annotated[Path | None, Option(help="The run's folder. By default, runs/PRESET.", show_default=False)]
ConfigFile = Annotated[Path | None, Option("--config", help="A YAML file of settings, laid over the preset.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting; `wayforge config` lists them.")
]
Json = Annotated[bool, Option("--json", help="Print JSON alone.")]
