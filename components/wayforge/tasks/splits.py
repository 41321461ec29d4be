"""Which scenes train, which choose between checkpoints, and which are reported."""

from itertools import cycle
from pathlib import Path
from typing import Literal, get_args

from pydantic import NonNegativeInt, field_validator

from wayforge.settings import Settings
from wayforge.world.procedural.kinds import FURNISHED, Kind, generated_name

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)


class SceneSet(Settings):
    generated: NonNegativeInt
    kinds: tuple[Kind, ...] = ("home", "office")
    """Taken in turn, so a kind that is listed twice is twice as common."""
    imported: tuple[str, ...] = ()
    """Folders written by `wayforge scene import`."""
    furniture: str | None = None
    """A folder of glTF models, which homes, offices and warehouses mix in among their own pieces."""

    @field_validator("kinds")
    @classmethod
    def _some_kind(cls, kinds: tuple[Kind, ...]) -> tuple[Kind, ...]:
        if not kinds:
            raise ValueError("name at least one kind")
        return kinds

    @field_validator("imported")
    @classmethod
    def _absolute(cls, folders: tuple[str, ...]) -> tuple[str, ...]:
        """Datasets record these, and must find them from any directory."""
        return tuple(str(Path(folder).expanduser().absolute()) for folder in folders)

    @field_validator("furniture")
    @classmethod
    def _absolute_furniture(cls, folder: str | None) -> str | None:
        return str(Path(folder).expanduser().absolute()) if folder else None

    def sources(self, split: Split, seed: int) -> list[str]:
        """Scene names. Each split owns a residue of the generator's seeds, so no two ever meet, whatever `seed` is."""
        seeds = (3 * (seed * 10**7 + index) + SPLITS.index(split) for index in range(self.generated))
        furniture = dict.fromkeys(FURNISHED, self.furniture or "")
        names = (generated_name(kind, own, furniture.get(kind, "")) for own, kind in zip(seeds, cycle(self.kinds)))
        return [*names, *self.imported]
