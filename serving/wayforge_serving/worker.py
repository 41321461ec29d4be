"""The process that runs `slow`, `fast` or `whole_body` for Triton. It ends when `triton_model` closes its pipe."""

import contextlib
import gc
import os
import sys
import threading
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from wayforge_serving import wire
from wayforge_serving.fleet import Fleet, Request
from wayforge_serving.loading import load_fast
from wayforge_serving.repository import current_release

_POLL = 0.25  # s between two looks at the repository


class Worker:
    """It swaps releases by itself: Triton's own reloading would end every robot's sequence."""

    def __init__(self, repository: str, system: str, idle: float) -> None:
        self._system, self._repository = system, Path(repository)
        self._release = current_release(self._repository)
        self._fleet, self._lock = Fleet(_load(self._release), system, idle), threading.Lock()

    def answer(self, requests: list[tuple]) -> list[wire.Tensors | str]:
        """For each, tensors or what went wrong."""
        with self._lock:
            answers = self._fleet.answer([Request(*request) for request in requests])
            release = {"RELEASE": wire.pack_text(self._release.name, wire.RELEASE_LENGTH)}
        return [str(answer) if isinstance(answer, Exception) else answer | release for answer in answers]

    def keep(self, news: Connection) -> None:
        """Forget silent robots, follow the repository, and report both."""
        tried, counted = self._release, 0
        while True:
            time.sleep(_POLL)
            with self._lock:
                self._fleet.expire()
            if counted != (counted := len(self._fleet)):
                news.send(("robots", counted))
            try:
                if tried != (tried := current_release(self._repository)):
                    self._swap(tried)
                    news.send(("swaps", f"{self._system} serves release {tried.name}"))
            except Exception as error:
                news.send(("failed_swaps", f"{self._system} keeps release {self._release.name}: {error}"))

    def _swap(self, release: Path) -> None:
        policy = _load(release)
        with self._lock:
            old, self._fleet.policy, self._release = self._fleet.policy, policy, release
        # The first release is frozen, so its cycles would never be collected. Its weights must go all the same.
        for graph in old.graphs.values():
            graph.network.to("meta")
            del graph.engine


def _load(release: Path) -> Any:
    return load_fast(release / "checkpoint", os.environ.get("WAYFORGE_SERVING_DEVICE", "auto"), release / "graphs")


def _serve(batches: Connection, news: Connection) -> None:
    sys.setswitchinterval(2e-4)  # so that loading a release does not hold up the robots
    try:
        worker = Worker(*batches.recv())
    except Exception as error:
        batches.send(f"{type(error).__name__}: {error}")
        raise
    gc.freeze()  # a full collection over torch's and transformers' objects takes 100 ms
    threading.Thread(target=worker.keep, args=[news], daemon=True).start()
    batches.send(None)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            batches.send(worker.answer(batches.recv()))


if __name__ == "__main__":
    _serve(*(Connection(int(handle)) for handle in sys.argv[1:]))
