"""Finds or installs the real Triton, and runs it."""

import contextlib
import os
import platform
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from wayforge.contracts.errors import InputError
from wayforge.downloads import DownloadError, from_conda, from_wheel
from wayforge_serving.access import check_exposure
from wayforge_serving.tether import tethered

WHEEL = "nvidia-pytriton==0.7.0"
_LOOPBACK = "127.0.0.1"
_GUARDED = "metadata,inference,shared-memory,model-config,model-repository,statistics,trace,logging"  # all but health
_PYTHON = "3.13"  # the newest that the wheel has a backend for


class TritonUnavailableError(InputError):
    """Triton cannot run on this machine."""


def obstacle() -> str | None:
    """Why Triton cannot run here, if it cannot."""
    if shutil.which("tritonserver"):
        return None
    library, version = platform.libc_ver()
    if sys.platform != "linux" or library != "glibc" or tuple(map(int, version.split(".")[:2])) < (2, 35):
        return "NVIDIA's Triton wheel needs Linux with glibc 2.35 or later"
    return None


def _installed() -> tuple[Path, Path]:
    """The server from NVIDIA's wheel, and a Python for its backend. The wheel pins numpy 1, so it is only unpacked."""
    try:
        python = from_conda(f"python-{_PYTHON}", [f"python={_PYTHON}", "numpy=2"])
        unpacked = from_wheel(WHEEL, f"{WHEEL.replace('==', '-')}-py{_PYTHON}", partial(_make_runnable, python))
        return unpacked / "pytriton/tritonserver", python
    except DownloadError as error:
        raise TritonUnavailableError(f"{error}. Put `tritonserver` on PATH.") from error


def _make_runnable(python: Path, unpacked: Path) -> Path:
    # The wheel has a libpython but no standard library, and the two must be of one build.
    (bundled,) = unpacked.glob(f"nvidia_pytriton.libs/libpython3-*{_PYTHON[1:]}.so.1.0")
    shutil.copy(python / f"lib/libpython{_PYTHON}.so.1.0", bundled)
    root = unpacked / "pytriton/tritonserver"
    stub = root / "python_backend_stubs" / _PYTHON / "triton_python_backend_stub"
    for program in (root / "bin/tritonserver", Path(shutil.copy(stub, root / "backends/python"))):
        program.chmod(0o755)
    return unpacked


@contextlib.contextmanager
def triton(
    repository: Path, ports: Sequence[int], log: Path, device: str = "auto", host: str = _LOOPBACK,
    token: str | None = None,
) -> Iterator[subprocess.Popen]:  # fmt: skip
    """Serve `repository` with HTTP, gRPC and metrics on the three `ports`. Only gRPC is on `host`, behind `token`."""
    check_exposure(host, token)
    if reason := obstacle():
        raise TritonUnavailableError(
            f"{reason}. Put `tritonserver` on PATH, or serve {repository} from another machine."
        )
    for port in ports:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            raise InputError(f"cannot listen on port {port}: {error.strerror}. Choose another with --port.") from error
    # The Python backend pastes its paths unquoted into a shell command, so it is given plain links to them.
    links, search = {"models": repository.resolve()}, {}
    if found := shutil.which("tritonserver"):
        command = [str(Path(found).absolute())]
    else:
        server, python = _installed()
        links["backends"] = server / "backends"
        command = [str(server / "bin/tritonserver"), "--backend-directory=./backends"]
        search = {"PATH": str(python / "bin"), "LD_LIBRARY_PATH": str(python / "lib")}  # it embeds the first it finds
    command += ["--model-repository=./models", "--exit-timeout-secs=1", "--disable-auto-complete-config"]
    command += [f"--backend-config=python,shm-region-prefix-name=wayforge-{uuid.uuid4().hex}"]
    for service, port in zip(("http", "grpc", "metrics"), ports, strict=True):
        command += [f"--{service}-address={host if service == 'grpc' else _LOOPBACK}", f"--{service}-port={port}"]
    if token:
        command.append(f"--grpc-restricted-protocol={_GUARDED}:token={token}")
    ours = [f"{name}={os.environ.get(name, '')}" for name in search]
    environment = {name: os.pathsep.join(filter(None, [first, os.environ.get(name)])) for name, first in search.items()}
    environment["WAYFORGE_PYTHON"] = shlex.join(["env", *ours, sys.executable])
    environment |= {"WAYFORGE_SERVING_DEVICE": device, "PYTHONDONTWRITEBYTECODE": "1"}
    ready = f"http://127.0.0.1:{ports[0]}/v2/health/ready"
    with tempfile.TemporaryDirectory(prefix="wayforge-triton-") as folder:
        for name, target in links.items():
            Path(folder, name).symlink_to(target)
        with tethered(command, {**os.environ, **environment}, Path(folder), log, ready) as process:
            yield process
