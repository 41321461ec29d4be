"""Users' files: finding one that another names, and writing over one."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def beside(folder: Path, written: str) -> Path | None:
    """The file in `folder` that a scene means, though it gives a path of the machine that saved it. Never another."""
    name, folder = Path(written.replace("\\", "/")), folder.resolve()
    candidates = (own.resolve() for own in (folder / name, folder / name.name))
    return next((own for own in candidates if own.is_relative_to(folder) and own.is_file()), None)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole. A full disk or a kill leaves the old one."""
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
        yield path
        return
    (path := path.resolve()).parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as scratch:
        yield Path(scratch, path.name)
        Path(scratch, path.name).replace(path)
