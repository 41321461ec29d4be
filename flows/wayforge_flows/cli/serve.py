"""`wayforge serve`, `deploy`, `rollback` and `panel`."""

import os
import tempfile
import threading
from pathlib import Path
from typing import Annotated, Literal

import typer

from wayforge.contracts.errors import InputError
from wayforge_flows.cli.options import Overrides, Preset, Tracker, Workspace, as_overrides

app = typer.Typer()
Served = Annotated[
    str | None, typer.Option(help="A checkpoint folder or a models:/ URI. By default, the preset's champion.")
]
Host = Annotated[str, typer.Option(help="Any address but loopback needs WAYFORGE_TOKEN.")]


@app.command()
def serve(
    policy: Served = None,
    port: Annotated[
        int, typer.Option(min=1, max=65533, help="HTTP. gRPC is on the next port, and metrics on the one after.")
    ] = 8000,
    host: Host = "127.0.0.1",
    protocol: Annotated[Literal["triton", "openpi"], typer.Option(help="openpi's is a websocket.")] = "triton",
    preset: Preset = None,
    workspace: Workspace = None,
    overrides: Overrides = None,
) -> None:
    """Serve a policy until interrupted. Triton follows a registry alias as it moves."""
    from wayforge_flows.config import load_config
    from wayforge_flows.policies import checkpoint_folder
    from wayforge_flows.releases import follow
    from wayforge_serving.access import check_exposure
    from wayforge_serving.repository import write_repository
    from wayforge_serving.server import triton

    settings, folder = load_config(preset, None, overrides, workspace)
    policy, token = policy or settings.registry.champion, os.environ.get("WAYFORGE_TOKEN")
    check_exposure(host, token)
    checkpoint = checkpoint_folder(policy, folder)
    if protocol == "openpi":
        from wayforge_serving.loading import load_fast
        from wayforge_serving.openpi import openpi_server

        with openpi_server(load_fast(checkpoint, settings.device), host, port, token):
            print(f"Serving {policy} at ws://{host}:{port}", flush=True)
            threading.Event().wait()
    with tempfile.TemporaryDirectory(prefix="wayforge-serve-") as scratch:
        repository, log = Path(scratch, "models"), Path(scratch, "triton.log")
        write_repository(checkpoint, repository)
        with triton(repository, range(port, port + 3), log, settings.device, host, token) as server:
            print(f"Serving {policy} at http://127.0.0.1:{port} and grpc://{host}:{port + 1}. Log: {log}", flush=True)
            follow(policy, folder, repository, checkpoint, lambda: server.poll() is None)
        raise InputError(f"Triton stopped. Its log ends:\n{log.read_text(errors='replace')[-1500:]}")


@app.command()
def deploy(
    repository: Annotated[Path, typer.Argument(help="A model repository that your own Triton is serving.")],
    policy: Served = None,
    watch: Annotated[bool, typer.Option("--follow", help="Go on following the alias.")] = False,
    preset: Preset = None,
    workspace: Workspace = None,
) -> None:
    """Put another checkpoint in a Triton repository. Its robots carry on."""
    from wayforge_flows.config import load_config
    from wayforge_flows.policies import checkpoint_folder
    from wayforge_flows.releases import follow
    from wayforge_serving import repository as models

    settings, folder = load_config(preset, None, None, workspace)
    checkpoint = checkpoint_folder(policy := policy or settings.registry.champion, folder)
    print(f"{policy} is release {models.deploy(checkpoint, repository)}.", flush=True)
    follow(policy, folder, repository, checkpoint, lambda: watch)


@app.command()
def rollback(
    to: Annotated[int | None, typer.Option(min=1, help="A version. By default, the champion before this one.")] = None,
    preset: Preset = None,
    workspace: Workspace = None,
    overrides: Overrides = None,
) -> None:
    """Move `champion` back. Servers that follow it change over without dropping a robot."""
    from wayforge_flows.config import load_config
    from wayforge_flows.registry import Registry

    settings, folder = load_config(preset, None, overrides, workspace)
    print(f"{settings.registry.name} version {Registry(folder).roll_back(settings.registry.name, to)} is champion.")


@app.command(context_settings={"allow_extra_args": True})
def panel(
    context: typer.Context,
    policies: Annotated[
        list[str] | None,
        typer.Option(
            "--policy", help="A checkpoint folder, models:/ URI or grpc:// URL. By default, the reference ones."
        ),
    ] = None,
    scenes: Annotated[
        list[Path] | None, typer.Option(metavar="DIR ...", help="Imported scenes, to offer before generated ones.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8080,
    host: Host = "127.0.0.1",
    tracker: Tracker = None,
    preset: Preset = None,
    workspace: Workspace = None,
    overrides: Overrides = None,
) -> None:
    """Drive a simulated robot from a web page."""
    from functools import partial

    from wayforge_flows.config import load_config
    from wayforge_flows.policies import open_for_a_robot, pin, reference_checkpoints
    from wayforge_serving import panel as web
    from wayforge_serving.access import check_exposure
    from wayforge_serving.panel.simulator import Simulator

    settings, folder = load_config(
        preset, None, [*(overrides or []), *as_overrides({"humanoid.tracker": tracker})], workspace
    )
    check_exposure(host, token := os.environ.get("WAYFORGE_TOKEN"))
    named = {name: pin(name, folder) for name in policies} if policies else reference_checkpoints()
    openers = {name: partial(open_for_a_robot, source, settings.device) for name, source in named.items()}
    sources = [
        *map(str, scenes or []),
        *context.args,
        *settings.scenes.test.imported,
        *settings.scenes.test.sources("test", settings.seed)[:12],
    ]
    with web.panel(
        Simulator(openers, list(dict.fromkeys(sources)), settings.humanoid, settings.terms), host, port, token
    ) as url:
        print(f"Open {url}", flush=True)
        threading.Event().wait()
