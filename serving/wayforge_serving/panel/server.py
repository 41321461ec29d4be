"""Serves the page, and gives one page at a time control of the robot."""

import base64
import hashlib
import json
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from importlib import resources

from pydantic import ValidationError
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import Response, ServerConnection

from wayforge.contracts.errors import InputError
from wayforge.settings import explain
from wayforge_serving.access import websocket_server
from wayforge_serving.panel.console import Console, Order

_PERIOD, _LEASE = 0.1, 1.5  # s between two snapshots, and of silence from the page after which the robot stops
_TAKEN = 4000  # a close code


def _page(connection: ServerConnection, path: str) -> Response | None:
    if path == "/socket":
        return None
    if path != "/":
        return connection.respond(HTTPStatus.NOT_FOUND, "There is only the panel, at /.")
    html, css, js = (
        resources.files(__package__).joinpath(f"panel.{end}").read_text("utf-8") for end in ("html", "css", "js")
    )
    style, script = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (css, js))
    parts = {"<style>": css, "<script>": js}
    response = connection.respond(HTTPStatus.OK, re.sub("|".join(parts), lambda tag: tag[0] + parts[tag[0]], html))
    del response.headers["Content-Type"]
    response.headers.update(
        {
            "Content-Type": "text/html; charset=utf-8",
            "Content-Security-Policy": f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; "
            "img-src data:; connect-src 'self'; frame-ancestors 'none'",
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store",
        }
    )
    return response


def _attend(connection: ServerConnection, console: Console) -> None:
    """The page answers each snapshot. None is sent before that, so a stalled page can never hold this thread."""
    due, answered, shown, refusal = 0.0, True, None, ""
    while True:
        try:
            order = Order.model_validate_json(connection.recv(max(due - time.monotonic(), 0) if answered else None))
            console.runtime.lease(_LEASE)
            answered |= order.do == "seen"
            if order.do != "seen":
                refusal = ""
                console.obey(order)
        except (InputError, ValidationError) as error:
            refusal = explain(error) if isinstance(error, ValidationError) else str(error)
        except TimeoutError:
            due, answered = time.monotonic() + _PERIOD, False
            snapshot = console.snapshot() | {"refusal": refusal}
            connection.send(
                json.dumps(snapshot if console.setting is shown else snapshot | {"setting": console.setting})
            )
            shown = console.setting


@contextmanager
def panel(console: Console, host: str = "127.0.0.1", port: int = 8080, token: str | None = None) -> Iterator[str]:
    """Serves from threads until it is left, and yields the page's address."""
    seat = threading.Lock()

    def talk(connection: ServerConnection) -> None:
        if not seat.acquire(timeout=2):  # long enough for a page that reloads
            connection.close(_TAKEN, "Another page has control of this robot.")
            return
        try:
            with suppress(ConnectionClosed):
                _attend(connection, console)
        finally:
            console.runtime.stop("the panel was closed")
            console.runtime.lease(float("inf"))
            seat.release()

    with websocket_server(talk, _page, host, port, token, max_size=2**16, ping_interval=5, ping_timeout=10) as bound:
        yield f"http://{host}:{bound}/" + (f"?token={token}" if token else "")
