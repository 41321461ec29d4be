"""One dataset to another, through the annotator's jobs."""

import json
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from wayforge.annotation.alignment import align
from wayforge.annotation.config import AnnotationConfig
from wayforge.annotation.draft import Draft
from wayforge.annotation.endpoint import Endpoint
from wayforge.annotation.flywheel import flywheel
from wayforge.annotation.questions import Cache, Vlm
from wayforge.annotation.rewriting import rewrite
from wayforge.annotation.screening import filter_scenes
from wayforge.contracts.errors import InputError
from wayforge.data.schema import Description

if TYPE_CHECKING:
    from wayforge.annotation.local import LocalVlm


def annotate(
    dataset: Path, out: Path, config: AnnotationConfig, cache: Cache, finish: Callable[[Path], object]
) -> dict:
    """Returns each job's report. `finish` sees the whole dataset before it is put in place, and may refuse it."""
    _check(dataset, out, cache.folder, config)
    draft, (vlm, student) = Draft(dataset), _models(config)
    jobs: dict[str, Callable[..., dict]] = {"filter": filter_scenes, "rewrite": rewrite, "align": align}
    jobs["flywheel"] = partial(flywheel, student=student)
    reports = {}
    for name in filter(config.jobs.__contains__, jobs):
        cache.progress(name)
        reports[name] = jobs[name](draft, vlm, cache, config)
    labelled = [
        {"episode": number, "source_episode": own.number, **own.labelled}
        for number, own in enumerate(draft.kept)
        if own.labelled
    ]
    writers = [vlm.name] * bool(labelled) + [name for own in labelled for name in own.get("flywheel", ())]
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".annotating-", dir=out.parent) as scratch:
        folder = Path(scratch, "dataset")
        draft.write(folder, Path(scratch), ", ".join(dict.fromkeys(writers)))
        record = {"model": vlm.name, "jobs": reports, "model_labelled": labelled}
        (folder / "meta/annotation.json").write_text(json.dumps(record, indent=1))
        if (dataset / "robot.yaml").exists():
            shutil.copy(dataset / "robot.yaml", folder)
        finish(folder)
        folder.replace(out)
    return reports


def _check(dataset: Path, out: Path, cache: Path, config: AnnotationConfig) -> None:
    """Whatever can be known to fail before a model is paid for."""
    data = Description.read(dataset)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists, and annotation replaces nothing. Remove it, or choose another --out.")
    for inner, outer in ((out, dataset), (cache, dataset), (cache, out)):
        if inner.resolve().is_relative_to(outer.resolve()):
            raise InputError(f"{inner} is inside {outer}. Keep the dataset, --out and --cache apart.")
    if data.task == "traverse":
        raise InputError(f"{dataset} is a traverse dataset. The annotator takes point and multitask ones.")
    if data.task != "multitask" and set(config.jobs) != {"filter"}:
        raise InputError(f"{dataset} is a {data.task} dataset, with no text to annotate. It takes only --job filter.")
    if data.labelled_by:
        raise InputError(
            f"{dataset} is model-labelled by {data.labelled_by}, so it has no ground truth to check against. "
            "Annotate its original with all the jobs at once; the cache has the earlier answers."
        )


def _models(config: AnnotationConfig) -> tuple[Vlm, "LocalVlm | None"]:
    """The annotator and the flywheel's student. An endpoint alone does not import torch."""
    distils = "flywheel" in config.jobs and config.rounds > 0
    if config.endpoint is not None and not distils:
        return Endpoint(config), None
    if config.endpoint is not None and not config.student:
        raise InputError("the flywheel distils into a local model. Name one with --student, or give --set rounds=0.")
    from wayforge.annotation.local import LocalVlm

    vlm = LocalVlm(config.model, config) if config.endpoint is None else Endpoint(config)
    return vlm, LocalVlm(config.student or config.model, config) if distils else None
