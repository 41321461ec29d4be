"""`wayforge serve`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from wayforge.contracts.errors import InputError
from wayforge_flows.cli.options import Overrides, Preset, Workspace

app = typer.Typer()


@app.command()
def serve(
    policy: Annotated[str, typer.Option(help="A checkpoint folder or a models:/ URI.")] = "models:/navigator@champion",
    port: Annotated[
        int, typer.Option(min=1, max=65533, help="HTTP. gRPC is on the next port, and metrics on the one after.")
    ] = 8000,
    preset: Preset = None,
    workspace: Workspace = None,
    overrides: Overrides = None,
) -> None:
    """Serve a policy from Triton, on loopback, until interrupted."""
    from wayforge_flows.config import load_config
    from wayforge_flows.policies import checkpoint_folder
    from wayforge_serving.repository import write_repository
    from wayforge_serving.server import triton
    from wayforge_serving.tether import ServerError

    settings, folder = load_config(preset, None, overrides, workspace)
    with tempfile.TemporaryDirectory(prefix="wayforge-serve-") as scratch:
        repository, log = Path(scratch, "models"), Path(scratch, "triton.log")
        write_repository(checkpoint_folder(policy, folder), repository)
        try:
            with triton(repository, range(port, port + 3), log, settings.device) as server:
                print(
                    f"Serving {policy} at http://127.0.0.1:{port} and grpc://127.0.0.1:{port + 1}. Log: {log}",
                    flush=True,
                )
                server.wait()
        except ServerError as error:
            raise InputError(str(error)) from error
        raise InputError(f"Triton stopped. Its log ends:\n{log.read_text(errors='replace')[-1500:]}")
