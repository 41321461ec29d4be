"""Runs a server that cannot outlive its owner, even if the owner is killed with SIGKILL.

A small supervisor holds a pipe from the owner. However the owner ends, the pipe closes, and the supervisor stops the
server's whole process group.
"""

import contextlib
import errno
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

_GRACE = 5  # s between SIGTERM and SIGKILL


class ServerError(OSError):
    """A server did not start."""


@contextlib.contextmanager
def tethered(
    command: list[str], environment: dict[str, str], folder: Path, log: Path, ready_url: str, patience: float = 300
) -> Iterator[subprocess.Popen]:
    """Start `command` in `folder`, wait until `ready_url` answers, and stop it on leaving."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        supervisor = subprocess.Popen(
            [sys.executable, "-I", __file__, *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=environment,
            cwd=folder,
            start_new_session=True,
        )
    with supervisor:
        deadline = time.monotonic() + patience
        while not _answers(ready_url):
            if supervisor.poll() is not None or time.monotonic() > deadline:
                if shutil.disk_usage(folder).free < 2**20:  # then its log is empty too
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                raise ServerError(
                    f"{Path(command[0]).name} did not start. {log} ends:\n{log.read_text(errors='replace')[-1500:]}"
                )
            time.sleep(0.1)
        yield supervisor


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _answers(url: str) -> bool:
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=2).close()
    except OSError:
        return False
    return True


def _supervise(command: list[str]) -> int:
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)

    def stop_when_orphaned() -> None:
        os.read(0, 1)
        server.terminate()
        time.sleep(_GRACE)
        server.kill()

    threading.Thread(target=stop_when_orphaned, daemon=True).start()
    status = server.wait()
    with contextlib.suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)
    return status


if __name__ == "__main__":
    sys.exit(_supervise(sys.argv[1:]))
