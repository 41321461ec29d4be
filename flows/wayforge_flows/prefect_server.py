"""The Prefect API that a run reports to: the user's own, or else a private one that ends with the run."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prefect.settings import PREFECT_API_URL, temporary_settings

from wayforge_serving.tether import free_ports, tethered


@contextmanager
def prefect_api(workspace: Path) -> Iterator[None]:
    if PREFECT_API_URL.value():
        yield
        return
    home, (port,) = workspace.resolve() / ".work/prefect", free_ports(1)
    migrated = (home / "migrated").exists()
    if not migrated:
        shutil.rmtree(home, ignore_errors=True)  # a database that was killed while migrating never opens again
    home.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {
        "PREFECT_HOME": str(home),
        "PREFECT_UI_ENABLED": "0",
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "0",
        "PREFECT__SERVER_EPHEMERAL": "1",
        "PREFECT__SERVER_WEBSERVER_ONLY": "1",  # nothing is scheduled here, and its polling would slow training
        "PREFECT__SERVER_FINAL": "1",
    }
    command = [sys.executable, "-P", "-m", "uvicorn", "--factory", "prefect.server.api.server:create_app"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--log-level", "warning"]
    url = f"http://127.0.0.1:{port}/api"
    with (
        tethered(command, environment, home, home / "server.log", f"{url}/health"),
        temporary_settings({PREFECT_API_URL: url}),
    ):
        (home / "migrated").touch()
        try:
            yield
        finally:
            _flush()


def _flush() -> None:
    """Send what is still queued while there is a server to take it."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=5)
    APILogWorker.drain_all(timeout=5)
