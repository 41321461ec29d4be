"""A stage, and the one way to run it: reuse by manifest, resume by shard, publish by rename."""

import hashlib
import json
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic_core import to_jsonable_python

from wayforge.contracts.errors import InputError
from wayforge.machine import cores
from wayforge.models.manifest import digest
from wayforge_flows.config import RunConfig
from wayforge_flows.executor import Workers
from wayforge_flows.ranks import run_ranks

MANIFEST, FINALISED = "stage.json", "finalised.json"
FORMAT_VERSION = 1
Needs = Literal["cores", "renderer", "training", "scoring", "jetson"]


@dataclass(frozen=True)
class Stage(ABC):
    config: RunConfig
    workspace: Path

    name: ClassVar[str]
    """Its command."""
    folder: ClassVar[str]
    """Its output, within the workspace."""
    sources: ClassVar[tuple[str, ...]]
    """The packages and modules whose code decides its output, beside its own."""
    tasks: ClassVar[tuple[str, ...]] = ("point", "multitask", "traverse")
    needs_a_model: ClassVar[bool] = True
    threaded: ClassVar[bool] = False
    """Its shards run in order, each with all the cores."""
    needs: ClassVar[Needs] = "cores"
    """What decides its nodes on a cluster."""

    @abstractmethod
    def settings(self) -> Any:
        """The part of the config that decides the output."""

    def inputs(self) -> list[Path]:
        """The files and folders whose content decides the output."""
        return []

    def plan(self) -> int:
        """The number of shards."""
        return 1

    def likely_shards(self) -> int:
        """`plan`, before the stages that it reads have run."""
        return self.plan()

    @abstractmethod
    def run_shard(self, index: int, work: Path) -> None:
        """Do one shard, in `work`. It may find its own leftovers there, and is not run again once it has returned."""

    def has_ranks(self, index: int) -> bool:
        """Whether the shard is first run by every training rank, and then once more to gather what they made."""
        return False

    def finalise(self, work: Path, output: Path) -> dict:
        """Fill the empty `output` from the shards, and return the result for the manifest."""
        return json.loads((work / "result.json").read_bytes())

    def code(self) -> list[str]:
        return [_content_of_module(module) for module in (*self.sources, type(self).__module__)]

    def still_holds(self, result: dict) -> bool:
        """Whether what the stage did outside its folder still stands."""
        return True

    def output_of(self, stage: "type[Stage]") -> Path:
        folder = self.workspace / stage.folder
        if not (folder / MANIFEST).is_file():
            raise InputError(
                f"{folder} is not there yet. Run `wayforge {stage.name}` in this workspace first, or `wayforge run`."
            )
        return folder

    def result_of(self, stage: "type[Stage]") -> dict:
        return json.loads((self.output_of(stage) / MANIFEST).read_bytes())["result"]


def report_progress(work: Path, share: float) -> None:
    """From inside a threaded stage, tell the progress bar how far the whole of it is."""
    (work / "progress").write_text(f"{share:.4f}")


def execute(stage: Stage, progress: Callable[[float], None] = lambda share: None) -> dict:
    """Bring the stage's output up to date, and return its manifest with `reused` added."""
    if stage.config.task not in stage.tasks:
        raise InputError(f"`{stage.name}` is no stage of the {stage.config.task} task. Choose another --preset.")
    if stage.needs_a_model and not stage.config.trains:
        raise InputError(f"`{stage.name}` needs a model, and this config trains none. Use --preset humanoid.")
    output = stage.workspace / stage.folder
    _refuse_to_overwrite(stage, output)
    key = fingerprint([stage.settings(), [content(folder) for folder in stage.inputs()], stage.code()])
    manifest = _manifest(output)
    if manifest.get("key") == key and manifest["content"] == content(output) and stage.still_holds(manifest["result"]):
        return manifest | {"reused": True}

    started, work = time.monotonic(), stage.workspace / ".work" / f"{stage.name}-{key[:16]}"
    work.mkdir(parents=True, exist_ok=True)
    shards = stage.plan()

    def tick() -> None:
        within = float((work / "progress").read_text() or 0) if (work / "progress").exists() else 0.0
        progress(min(within if stage.threaded else len(list(work.glob("done-*"))) / max(shards, 1), 1))

    if stage.config.executor == "kubernetes":
        from wayforge_flows.cluster.executor import run_as_jobs

        run_as_jobs(stage, work, tick)
    else:
        _run_here(stage, work, tick)
    result = json.loads((work / FINALISED).read_bytes())
    manifest = {"format_version": FORMAT_VERSION, "key": key, "content": content(work / "output"), "result": result}
    manifest["seconds"] = round(time.monotonic() - started, 1)
    (work / "output" / MANIFEST).write_text(json.dumps(manifest, indent=1))
    (work / FINALISED).unlink()
    if output.exists():
        shutil.rmtree(work / "replaced", ignore_errors=True)
        output.rename(work / "replaced")
    (work / "output").rename(output)
    for finished in work.parent.glob(f"{stage.name}-*"):
        # Renamed first: half a work folder would hold markers for shards that are gone.
        shutil.rmtree(work.with_name("discarded"), ignore_errors=True)
        shutil.rmtree(finished.rename(work.with_name("discarded")))
    return manifest | {"reused": False}


def _run_here(stage: Stage, work: Path, tick: Callable[[], None]) -> None:
    workers, pending = stage.config.workers or cores(), unfinished(stage, work)
    with Workers(1, workers) if stage.threaded else Workers(min(stage.config.processes, len(pending))) as pool:
        for shards in ([index] for index in pending) if stage.threaded else [pending]:
            if shards and stage.has_ranks(shards[0]):
                run_ranks(stage.config, work, partial(stage.run_shard, shards[0], work), tick)
            pool.run((partial(do_shard, stage, index, work) for index in shards), tick)
        pool.run([partial(do_finalise, stage, work)], tick)


def unfinished(stage: Stage, work: Path) -> list[int]:
    return [index for index in range(stage.plan()) if not (work / f"done-{index}").exists()]


def do_shard(stage: Stage, index: int, work: Path) -> None:
    stage.run_shard(index, work)
    (work / f"done-{index}").touch()


def do_finalise(stage: Stage, work: Path) -> None:
    (work / FINALISED).unlink(missing_ok=True)
    shutil.rmtree(work / "output", ignore_errors=True)
    (work / "output").mkdir()
    (work / "finalising").write_text(json.dumps(stage.finalise(work, work / "output")))
    (work / "finalising").rename(work / FINALISED)


def _refuse_to_overwrite(stage: Stage, output: Path) -> None:
    if output.exists() and not (output / MANIFEST).exists() and (output.is_file() or any(output.iterdir())):
        raise InputError(f"{output} exists, and Wayforge did not make it. Move it, or choose another --workspace.")
    for folder in stage.inputs():
        if folder.resolve().is_relative_to(output.resolve()):
            raise InputError(f"`{stage.name}` would replace its own input {folder}. Choose another --workspace.")


def _manifest(output: Path) -> dict:
    try:
        return json.loads((output / MANIFEST).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(to_jsonable_python(value), sort_keys=True).encode()).hexdigest()


def content(folder: Path) -> str:
    """A hash of a file, or of the names and bytes of a folder's files, less its manifest and caches."""
    if folder.is_file():
        return digest(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} does not exist. Check the path; scene folders come from `wayforge scene import`.")
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.name != MANIFEST and "__pycache__" not in path.parts
    ]
    return fingerprint(
        [(path.relative_to(folder).as_posix(), _digest(path, path.stat().st_ctime_ns)) for path in files]
    )


@cache
def _digest(path: Path, _changed: int) -> str:
    return digest(path)


def _content_of_module(module: str) -> str:
    spec = find_spec(module)
    assert spec and spec.origin
    return content(Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin))
