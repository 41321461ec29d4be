"""Recordings in the platform: checking an import, and scoring a policy on them."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from wayforge.contracts.errors import InputError
from wayforge_flows.config import RunConfig
from wayforge_flows.policies import open_policy


def check_and_preview(folder: Path, out: Path) -> None:
    """`out` is where the dataset is bound for."""
    from wayforge.data.validation import validate_dataset
    from wayforge.evaluation.preview import label_sheet

    if failures := validate_dataset(folder, folder.parent / "docs"):
        rejected = Path(tempfile.mkdtemp(prefix=f"{out.name}-failed-", dir=out.parent))
        shutil.copytree(folder.parent / "docs", rejected, dirs_exist_ok=True)
        raise InputError("\n  ".join(["the data failed validation.", *failures, f"Details: {rejected / 'index.html'}"]))
    label_sheet(folder).save(folder / "preview.jpg", quality=88)


def open_loop(config: RunConfig, name: str | Path, logs: Sequence[str | Path], split: str) -> dict:
    """`logs` are datasets, of which only that split is scored; or recordings, which are imported whole."""
    from wayforge.evaluation.open_loop import replay

    if name == "expert" or not config.planar:
        raise InputError("recordings score a policy of the point task. The expert needs a map, which they lack.")
    policy, paths = open_policy(str(name), config.device), list(map(Path, logs))
    datasets = [path for path in paths if (path / "meta/wayforge.json").exists()]
    with ExitStack() as stack:
        stack.callback(getattr(policy, "close", lambda: None))
        if recordings := [path for path in paths if path not in datasets]:
            from wayforge.data.logs.importer import Importer
            from wayforge.robots.profile import read_profile

            datasets.append(Path(stack.enter_context(tempfile.TemporaryDirectory()), "dataset"))
            robot = read_profile(config.robot) if config.robot else None
            Importer(robot, split=split, rig=policy.rig).run(recordings, datasets[-1], lambda folder: None)  # type: ignore[arg-type]
        return replay(policy, datasets, split)
