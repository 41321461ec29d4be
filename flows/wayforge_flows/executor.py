"""Places work in local processes that end with their parent."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from multiprocessing import forkserver
from typing import Any

_context: Any = multiprocessing.get_context("spawn")


def preload(*modules: str) -> None:
    """From now on, fork workers from one process that imports these meanwhile. It keeps today's environment."""
    global _context
    _context = multiprocessing.get_context("forkserver")
    _context.set_forkserver_preload(["wayforge_flows", *modules])
    forkserver.ensure_running()


def _start_worker(threads: int) -> None:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(threads)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # standard output is kept for results
    threading.Thread(target=end_with_parent, daemon=True).start()


class Workers(ProcessPoolExecutor):
    def __init__(self, processes: int, threads: int = 1) -> None:
        super().__init__(max(processes, 1), _context, _start_worker, (threads,))

    def run(self, jobs: Iterable[Callable[[], Any]], tick: Callable[[], None] = lambda: None) -> list[Any]:
        """The jobs' results in order, calling `tick` meanwhile. The first failure ends them all."""
        futures = [self.submit(job) for job in jobs]
        try:
            while True:
                done, waiting = wait(futures, 0.5, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                tick()
                if not waiting:
                    return [future.result() for future in futures]
        finally:
            if not all(future.done() for future in futures):
                for process in list(self._processes.values()):
                    process.kill()
