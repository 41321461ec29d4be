"""Options that several commands share."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

Preset = Annotated[
    str | None,
    Option(
        help="laptop by default; also smoke, multitask, finetune, smolvlm, humanoid, abot-n1, tango and others.",
        show_default=False,
    ),
]
Workspace = Annotated[Path | None, Option(help="The run's folder. By default, runs/PRESET.", show_default=False)]
ConfigFile = Annotated[Path | None, Option("--config", help="A YAML file of settings, laid over the preset.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting; `wayforge config` lists them.")
]
Tracker = Annotated[
    Path | None, Option(help="An ONNX file from `wayforge tracker`, or TWIST2's. By default, Wayforge's own.")
]
Json = Annotated[bool, Option("--json", help="Print JSON alone.")]


def as_overrides(values: dict[str, object]) -> list[str]:
    """Options that were given, as `--set` would spell them."""
    return [
        f"{key}={json.dumps(value, default=str, ensure_ascii=False)}"
        for key, value in values.items()
        if value is not None
    ]
