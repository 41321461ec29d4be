"""Holds the datasets to their expectations before anything trains on them."""

import shutil
from pathlib import Path
from typing import Any

from wayforge.contracts.errors import InputError
from wayforge_flows.stage import Stage
from wayforge_flows.stages.generate import SIMULATION, Generate, imported_files


def training_sets(stage: Stage) -> dict[Path, float]:
    """Each dataset that trains, with its weight."""
    sft = stage.config.sft
    weights = {stage.output_of(Generate): sft.generated} | {Path(own): weight for own, weight in sft.datasets.items()}
    return {folder: weight for folder, weight in weights.items() if weight}


def refuse_failures(stage: Stage, failures: list[str], docs: Path) -> None:
    shutil.rmtree(rejected := stage.workspace / "validation-failed", ignore_errors=True)
    if failures:
        docs.rename(rejected)
        lines = (
            "the data failed validation, so nothing was trained on it.",
            *failures,
            f"Details: {rejected / 'index.html'}",
        )
        raise InputError("\n  ".join(lines))


class Validate(Stage):
    name, folder, needs_a_model = "validate", "validation", False
    sources = (*SIMULATION, "wayforge.data")

    def settings(self) -> Any:
        return self.config.seed, self.config.scenes.validation, self.config.scenes.test

    def inputs(self) -> list[Path]:
        return [*self._datasets(), *imported_files(self.config.scenes.validation, self.config.scenes.test)]

    def _datasets(self) -> list[Path]:
        return list(
            dict.fromkeys([self.output_of(Generate), *training_sets(self), *map(Path, self.config.evaluate.logs)])
        )

    def _files(self) -> list[tuple[Path, int]]:
        from wayforge.data.schema import Description

        return [
            (folder, number) for folder in self._datasets() for number in range(len(Description.read(folder).files))
        ]

    def plan(self) -> int:
        return len(self._files())

    def likely_shards(self) -> int:
        return Generate(self.config, self.workspace).plan()

    def run_shard(self, index: int, work: Path) -> None:
        from wayforge.data.measures import measure_file

        folder, number = self._files()[index]
        for name, table in measure_file(folder, number).items():
            table.assign(dataset=str(folder)).to_parquet(work / f"{name}-{index:06d}.parquet")

    def finalise(self, work: Path, output: Path) -> dict:
        import pandas as pd

        from wayforge.data.validation import validate_tables
        from wayforge.world.sources import fingerprint_of, open_scene

        parts: dict[str, list] = {"scenes": []}
        for path in sorted(work.glob("*.parquet")):
            parts.setdefault(path.name.split("-")[0], []).append(pd.read_parquet(path))
        held_out = [
            {"name": source, "split": split, "fingerprint": fingerprint_of(source, open_scene(source)), "episodes": []}
            for split in ("validation", "test")
            for source in getattr(self.config.scenes, split).sources(split, self.config.seed)
        ]
        parts["scenes"].append(pd.DataFrame(held_out))
        tables = {name: pd.concat(own, ignore_index=True) for name, own in parts.items()}
        refuse_failures(self, validate_tables(tables, output / "docs"), output / "docs")
        return {"frames": len(tables["frames"]), "scenes": int(tables["scenes"]["fingerprint"].nunique())}
