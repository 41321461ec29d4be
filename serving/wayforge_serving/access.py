"""Who may use a server: no page of another origin, and beyond loopback nobody without the token."""

import hmac
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from threading import Thread
from typing import Any
from urllib.parse import parse_qs, urlsplit

from websockets.sync.server import Request, Response, ServerConnection, serve

from wayforge.contracts.errors import InputError

_LOOPBACK = r"127(\.\d+){3}|localhost|::1|\[::1\]"


def check_exposure(host: str, token: str | None) -> None:
    if not token and not re.fullmatch(_LOOPBACK, host):
        raise InputError(
            f"other machines can reach {host or 'every address'}, so set WAYFORGE_TOKEN to a secret first."
        )
    if token and not re.fullmatch(r"[\w.~-]{16,}", token, re.ASCII):
        raise InputError("WAYFORGE_TOKEN must be 16 or more letters, digits and dashes. Try `openssl rand -hex 16`.")


def _objection(request: Request, token: str | None) -> str | None:
    host, origins = "".join(request.headers.get_all("Host")), request.headers.get_all("Origin")
    if any(origin not in (f"http://{host}", f"https://{host}") for origin in origins):
        return "Pages of other origins are refused."
    if not token:
        # Otherwise a page could point its own name at this machine, and so be of the same origin.
        return None if re.fullmatch(rf"({_LOOPBACK})(:\d+)?", host) else "Use a loopback address, or set a token."
    offered = [header.partition(" ")[2] for header in request.headers.get_all("Authorization")]
    offered += parse_qs(urlsplit(request.path).query).get("token", [])
    known = any(hmac.compare_digest(own.encode(errors="replace"), token.encode()) for own in offered)
    return None if known else "The token is missing or wrong."


@contextmanager
def websocket_server(
    talk: Callable[[ServerConnection], None], page: Callable[[ServerConnection, str], Response | None],
    host: str, port: int, token: str | None, **options: Any,
) -> Iterator[int]:  # fmt: skip
    """Serves from threads, and yields the port. `page` may answer a path itself; if not, `talk` gets the websocket."""

    def admit(connection: ServerConnection, request: Request) -> Response | None:
        if objection := _objection(request, token):
            return connection.respond(HTTPStatus.FORBIDDEN, objection)
        return page(connection, urlsplit(request.path).path)

    check_exposure(host, token)
    try:
        server = serve(talk, host, port, process_request=admit, compression=None, **options)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from error
    with server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield server.socket.getsockname()[1]
