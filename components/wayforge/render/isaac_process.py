"""Our end of the pipes to `isaac_twin`, which runs in Isaac Sim's own Python."""

import contextlib
import itertools
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import weakref
from pathlib import Path

from wayforge.contracts.errors import InputError
from wayforge.render.usd import export_usd
from wayforge.world.scene import Scene

VARIABLE = "WAYFORGE_ISAAC_PYTHON"
_PATIENCE = 1800  # s for a reply; Isaac compiles its shaders on its first start
_LOG_TAIL = 3000  # bytes


def isaac_python() -> str:
    if not (given := os.environ.get(VARIABLE)):
        raise InputError(
            f"Isaac Sim runs in an environment of its own, and {VARIABLE} is not set. Install isaac-requirements.txt "
            "in one and set the variable to its python, or use renderer=cpu."
        )
    if not (python := shutil.which(Path(given).expanduser())):
        raise InputError(f"{VARIABLE} is {given}, which is not a program. Set it to Isaac Sim's python or python.sh.")
    return python


class IsaacProcess:
    """It ends on `close`, or with this process. After any failure it is closed, since its pipes are out of step."""

    def __init__(self, python: str) -> None:
        self._python, self._folder = python, Path(tempfile.mkdtemp(prefix="wayforge-isaac-"))
        self._stages, self._numbers = weakref.WeakKeyDictionary[Scene, Path](), itertools.count()
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
            ours.callback(shutil.rmtree, self._folder, ignore_errors=True)
            (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
            theirs.callback(os.close, their_requests)
            theirs.callback(os.close, their_replies)
            ours.enter_context(contextlib.suppress(BrokenPipeError))  # from flushing a request that it never read
            self._requests = ours.enter_context(os.fdopen(requests, "wb"))
            self._replies = ours.enter_context(os.fdopen(replies, "rb"))
            self._log = ours.enter_context(tempfile.TemporaryFile())
            script, pipes = Path(__file__).with_name("isaac_twin.py"), (their_requests, their_replies)
            child = subprocess.Popen(
                # -P keeps the script's neighbours, such as cuda.py, from shadowing Isaac's modules.
                [python, "-P", "-u", script, *map(str, pipes), self._folder],
                stdin=subprocess.DEVNULL,  # so Isaac's question about its licence fails, and is never answered
                stdout=self._log,
                stderr=self._log,
                pass_fds=pipes,
                env={name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")},
                start_new_session=True,
            )
            ours.callback(_stop, child)
            self.close = weakref.finalize(self, ours.pop_all().close)

    def ask(self, scene: Scene, request: dict, size: int) -> bytes:
        """The `size` bytes that answer `request` in `scene`."""
        line = json.dumps(request | {"stage": str(self._stage_of(scene))}).encode() + b"\n"
        try:
            with contextlib.suppress(BrokenPipeError):
                self._requests.write(line)
                self._requests.flush()
            waiting = select.poll()
            waiting.register(self._replies, select.POLLIN)
            if not waiting.poll(1000 * _PATIENCE):
                raise self._failure(f"gave no picture in {_PATIENCE} s")
            if len(reply := self._replies.read(size)) < size:
                raise self._failure("stopped")
        except BaseException:
            self.close()
            raise
        return reply

    def _stage_of(self, scene: Scene) -> Path:
        """Written once, and kept for as long as the scene is."""
        if scene not in self._stages:
            stage = self._folder / f"Scene_{next(self._numbers)}" / "scene.usdc"
            export_usd(scene, stage)
            weakref.finalize(scene, shutil.rmtree, stage.parent, ignore_errors=True)
            self._stages[scene] = stage
        return self._stages[scene]

    def _failure(self, cause: str) -> InputError:
        length = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), _LOG_TAIL, max(length - _LOG_TAIL, 0)).decode(errors="replace")
        return InputError(
            f"Isaac Sim in {self._python} {cause}. It needs isaac-requirements.txt installed, an RTX GPU (not an A100 "
            f"or H100), and NVIDIA's licence accepted: if you agree to it, set OMNI_KIT_ACCEPT_EULA=YES. "
            f"Its output ends:\n{tail.strip()}"
        )


def _stop(child: subprocess.Popen) -> None:
    """The whole group, since python.sh is a shell around the real process."""
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS raises the second for a group that has ended
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
