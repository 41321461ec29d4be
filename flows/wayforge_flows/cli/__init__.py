"""The `wayforge` command. Each command imports what it needs when it runs, so `--help` is instant."""

import re
import sys
import warnings

import typer

from wayforge.contracts.errors import InputError
from wayforge_flows.cli import bench, data, episodes, evaluate, pipeline, scene, serve, team, tools

# As the system, SQLite and torch say it. Most libraries pass it on in errors of their own.
_FULL_DISK = "No space left|File too large|Disk quota exceeded|disk is full|unexpected pos|failed writing file"
app = typer.Typer(
    help="From scenes to a served navigation policy.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # importing rich would slow --help by half
    context_settings={"max_content_width": 120},
    pretty_exceptions_enable=False,
)
for commands in (pipeline, evaluate, serve, team, tools, bench):
    app.add_typer(commands.app)
app.add_typer(scene.app, name="scene")
app.add_typer(data.app, name="data")
app.add_typer(episodes.app, name="episodes")


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app()
    except Exception as error:
        from concurrent.futures import BrokenExecutor

        if isinstance(error, BrokenExecutor):
            sys.exit("error: a worker was killed, perhaps for lack of memory. Run the command again to resume.")
        full = re.search(_FULL_DISK, str(error))
        if not (full or isinstance(error, InputError | OSError)):
            raise
        reason = f"the disk is full ({full[0]}). Make room, and run the command again to resume." if full else error
        print(f"error: {reason}", file=sys.stderr)
        sys.exit(2)
