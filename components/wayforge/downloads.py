"""Files that are taken from a wheel on the user's package index, once, and never installed."""

import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from wayforge.contracts.errors import InputError
from wayforge.models.manifest import digest


class DownloadError(InputError):
    """A wheel could not be had. Callers add what the user can do without it."""


def from_wheel(requirement: str, name: str, prepare: Callable[[Path], Path], sha256: str | None = None) -> Path:
    """The cached folder `name`. The first time, `prepare` is given the unpacked wheel and returns what to keep."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "wayforge", name)
    if home.exists():
        return home
    home.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{home}.lock"), tempfile.TemporaryDirectory(dir=home.parent) as scratch:
        if not home.exists():
            with zipfile.ZipFile(_download(requirement, Path(scratch), sha256)) as wheel:
                wheel.extractall(Path(scratch, "unpacked"))
            prepare(Path(scratch, "unpacked")).rename(home)
    return home


def _download(requirement: str, folder: Path, sha256: str | None) -> Path:
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    result = subprocess.run([*command, "--dest", str(folder), requirement], capture_output=True, text=True)
    if result.returncode:
        raise DownloadError(f"{requirement} could not be downloaded: {result.stderr[-300:].strip()}")
    wheel = next(folder.glob("*.whl"))
    if sha256 and digest(wheel) != sha256:
        raise DownloadError(f"your package index gave a {wheel.name} whose SHA-256 is not {sha256}")
    return wheel
