"""The shape of a whole-body model. All of it is stored in the checkpoint."""

from typing import Any

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from wayforge.models.expert_config import ExpertConfig
from wayforge.models.manifest import TINY
from wayforge.settings import Settings

Grid = tuple[PositiveInt, PositiveInt]


class History(Settings):
    """Budget-Aware Token Sampling, and grid pooling (TANGO 3.3)."""

    budget: PositiveInt = 14
    """Visual tokens in all, the present frame's included. It is never exceeded."""
    grids: tuple[Grid, ...] = Field(default=((1, 8), (1, 4), (1, 2)), min_length=1)
    """Rows and columns of tokens for the present frame, then for each older one. The last is repeated."""
    recency: NonNegativeFloat = 6.0
    """k."""
    floor: float = Field(default=0.05, ge=0, le=1)
    """Epsilon."""

    @model_validator(mode="after")
    def _holds_the_present(self) -> "History":
        if not self.slots:
            raise ValueError("the budget must hold at least the first grid")
        return self

    @property
    def slots(self) -> list[Grid]:
        """The grids that fit in the budget, newest first."""
        slots: list[Grid] = []
        while True:
            grid = self.grids[min(len(slots), len(self.grids) - 1)]
            if sum(rows * columns for rows, columns in (*slots, grid)) > self.budget:
                return slots
            slots.append(grid)


class WholeBodyConfig(Settings):
    backbone: str = TINY
    """`tiny`, or the folder or Hugging Face name of an image-text-to-text model."""
    processor: dict[str, Any] = {}
    """Options for that model's processor, which must leave each frame as one tile."""
    width: int = Field(default=128, gt=0, multiple_of=16)
    layers: PositiveInt = 4
    """The size of `tiny`'s language model."""
    history: History = History()
    expert: ExpertConfig = ExpertConfig()
    arrival: NonNegativeFloat = 0.8
    """It comes to a halt once it believes that less than this many metres of the route are left."""
