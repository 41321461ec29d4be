"""MLflow: the workspace's SQLite store, or the server that MLFLOW_TRACKING_URI names."""

import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow
from mlflow.exceptions import MlflowException

from wayforge.contracts.errors import InputError
from wayforge.models.manifest import MANIFEST
from wayforge_flows.stage import fingerprint

CHAMPION = "champion"
_REPLACED = "replaced_champion"  # a version's tag
_ABANDONED = 60.0  # s after which the lock of a promotion is taken to be a dead client's


class Registry:
    def __init__(self, workspace: Path, create: bool = False) -> None:
        self.workspace, database = workspace.resolve(), workspace.resolve() / "mlflow.db"
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{database}"
        self._local = self.uri == f"sqlite:///{database}"
        if self._local and not database.exists():
            if not create:
                raise InputError(
                    f"{workspace} has no MLflow registry. Give the run's --workspace, or set MLFLOW_TRACKING_URI."
                )
            _create_store(database)
        unset = {"MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"} - set(os.environ)
        mlflow.set_tracking_uri(self.uri)
        mlflow.set_registry_uri(self.uri)
        for name in unset:  # MLflow has exported them, and the next workspace would then register here
            os.environ.pop(name, None)
        self.client = mlflow.MlflowClient()

    def experiment(self, name: str) -> str:
        if not self.client.get_experiment_by_name(name):
            _created(
                self.client.create_experiment, name, (self.workspace / "mlartifacts").as_uri() if self._local else None
            )
        return self.client.get_experiment_by_name(name).experiment_id

    def versions(self, name: str) -> list[Any]:
        return list(self.client.search_model_versions(f"name = '{name}'"))

    def champion(self, name: str) -> Any | None:
        aliases = self.client.get_registered_model(name).aliases if self.versions(name) else {}
        return self.client.get_model_version(name, aliases[CHAMPION]) if CHAMPION in aliases else None

    def promote(
        self, name: str, version: int, objection: Callable[[Any], str | None] = lambda champion: None
    ) -> str | None:
        """Unless there is an objection, which is returned. If the champion changes meanwhile, it is asked again."""
        while True:
            before = self.champion(name)
            if before and int(before.version) == version:
                return None
            if refusal := objection(before):
                return refusal
            with self._locked(name):
                if getattr(self.champion(name), "version", None) == getattr(before, "version", None):
                    if before:
                        self.client.set_model_version_tag(name, str(version), _REPLACED, before.version)
                    self.client.set_registered_model_alias(name, CHAMPION, str(version))
                    return None

    @contextmanager
    def _locked(self, name: str) -> Iterator[None]:
        """MLflow cannot compare and swap an alias, but only one client can create a model of a given name."""
        lock, holder, since = f"{name}.promoting", None, time.monotonic()
        while not _created(self.client.create_registered_model, lock):
            time.sleep(0.2)
            with suppress(MlflowException):  # it has just been released
                if holder != (holder := self.client.get_registered_model(lock).creation_timestamp):
                    since = time.monotonic()
                elif time.monotonic() - since > _ABANDONED:
                    self.client.delete_registered_model(lock)
        try:
            yield
        finally:
            self.client.delete_registered_model(lock)

    def roll_back(self, name: str, version: int | None = None) -> int:
        """Make that version champion, or else the one that the champion replaced."""
        with self._locked(name):
            champion = self.champion(name)
            version = version or int(champion.tags.get(_REPLACED, 0) if champion else 0)
            if version not in (known := sorted(int(own.version) for own in self.versions(name))):
                raise InputError(f"{name} has no such earlier champion. Name one of its versions with --to: {known}.")
            self.client.set_registered_model_alias(name, CHAMPION, str(version))
        return version

    def add_version(self, name: str, checkpoint: Path, label: str, tags: dict[str, str]) -> Any:
        """Log a checkpoint in the active run and register it, unless a version has the same `checkpoint` tag."""
        if known := self._tagged(name, "checkpoint", tags):
            return known
        logged = mlflow.pyfunc.log_model(
            name=label,
            python_model=str(Path(__file__).with_name("pyfunc_model.py")),
            artifacts={"checkpoint": str(checkpoint)},
            pip_requirements=[
                f"{package}=={metadata.version(package)}" for package in ("wayforge", "torch", "transformers")
            ],
        )
        return self._register(name, logged.model_uri, logged.run_id, tags, model_id=logged.model_id)

    def add_file(self, name: str, file: Path, run: str, tags: dict[str, str]) -> Any:
        """Log one file in a run and register it, unless a version has the same `sha256` tag."""
        self.client.log_artifact(run, str(file), name)
        source = f"{self.client.get_run(run).info.artifact_uri}/{name}"
        return self._tagged(name, "sha256", tags) or self._register(name, source, run, tags)

    def _tagged(self, name: str, key: str, tags: dict[str, str]) -> Any | None:
        return next((version for version in self.versions(name) if version.tags.get(key) == tags[key]), None)

    def _register(self, name: str, source: str, run: str, tags: dict[str, str], **more: str) -> Any:
        _created(self.client.create_registered_model, name)
        return self.client.create_model_version(name, source, run, tags, **more)

    def version(self, uri: str) -> Any:
        """That of `models:/NAME/VERSION` or `models:/NAME@ALIAS`."""
        if "@" in (reference := uri.removeprefix("models:/")):
            return self.client.get_model_version_by_alias(*reference.split("@", 1))
        return self.client.get_model_version(*reference.partition("/")[::2])

    def checkpoint(self, uri: str) -> Path:
        """A version's checkpoint, downloaded once."""
        try:
            version = self.version(uri)
            folder = self.workspace / ".work/models" / fingerprint([self.uri, version.source])[:16]
            if not folder.exists():
                folder.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                    mlflow.artifacts.download_artifacts(f"models:/{version.name}/{version.version}", dst_path=scratch)
                    found = next(Path(scratch).rglob(MANIFEST), None)
                    if found is None:
                        raise InputError(
                            f"{uri} holds no Wayforge checkpoint. Name a version that `wayforge register` made."
                        )
                    found.parent.rename(folder)
        except MlflowException as error:
            raise InputError(
                f"cannot fetch {uri}: {error.message}. Write it as models:/NAME@ALIAS or models:/NAME/VERSION."
            ) from error
        return folder


def _created(create: Callable[..., Any], *arguments: Any) -> bool:
    """False if it was there, as when another run made it first."""
    try:
        create(*arguments)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
        return False
    return True


@contextmanager
def explained() -> Iterator[None]:
    """MLflow's own failures, as errors that users read."""
    try:
        yield
    except MlflowException as error:
        raise InputError(
            f"MLflow failed: {error.message:.300}. The workspace keeps every checkpoint. Run the command again once "
            "the server answers."
        ) from error


def _create_store(database: Path) -> None:
    """Migrate under another name: a store that is killed half-way through its migrations never opens again."""
    scratch = database.parent / ".work/mlflow"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    mlflow.MlflowClient(f"sqlite:///{scratch / 'new.db'}").search_experiments()
    with closing(sqlite3.connect(scratch / "new.db")) as source, closing(sqlite3.connect(scratch / "whole.db")) as copy:
        source.backup(copy)
    (scratch / "whole.db").rename(database)
