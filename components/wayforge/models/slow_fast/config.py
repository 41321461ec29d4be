"""The shape of a slow-fast model. All of it is stored in the checkpoint."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from wayforge.contracts.policy import REMEMBERED_DECISIONS, REMEMBERED_VIEWS
from wayforge.models.expert_config import ExpertConfig
from wayforge.models.manifest import TINY
from wayforge.settings import Settings


class SlowConfig(Settings):
    backbone: str = TINY
    """`tiny`, or the folder or Hugging Face name of an image-text-to-text model."""
    processor: dict[str, Any] = {}
    """Options for that model's processor, such as its image size."""
    width: int = Field(default=96, gt=0, multiple_of=16)
    layers: PositiveInt = 3
    """The size of `tiny`'s language model."""
    columns: PositiveInt = 48
    rows: PositiveInt = 96
    """The grid of pixels that an answer can name."""
    revisit_penalty: NonNegativeFloat = 1.5
    """Log-odds taken from a direction each time that it was chosen at the same place before."""
    retreat_penalty: NonNegativeFloat = 1.5
    """Log-odds taken from heading away from the goal, for each metre past a usual detour that it has receded."""
    revisit_grace: PositiveInt = 3
    """So many of the latest decisions are progress, or a wait at a signal, and not repeats."""
    steps_shown: PositiveInt = 1
    """Of a route's instruction, the prompt holds the current step, this many after it and one fewer before."""


class FastConfig(Settings):
    backbone: str = TINY
    """`tiny`, an image-text-to-text model, or a vision transformer such as DINOv2."""
    processor: dict[str, Any] = {}
    width: int = Field(default=64, gt=0, multiple_of=16)
    layers: PositiveInt = 2
    """The size of the QFormer."""
    dit: ExpertConfig | None = None
    """A flow-matching expert in place of the QFormer, as in the paper's edge model. It gives its likeliest chunk."""
    memory: tuple[Annotated[float, Field(ge=0.5, le=4, multiple_of=0.5)], ...] = ()
    """`tiny` also reads the front views of this many seconds ago, which show what a robot has now come alongside."""

    @model_validator(mode="after")
    def _only_tiny_remembers(self) -> "FastConfig":
        if self.memory and self.backbone != TINY:
            raise ValueError("memory is for the tiny encoder. Set it to []")
        return self


class SlowFastConfig(Settings):
    slow: SlowConfig = SlowConfig()
    fast: FastConfig = FastConfig()
    speaks: bool = False
    """It takes the tasks that are given in words, as well as `point`."""
    wide: bool = False
    """`tiny` gets a deeper front end for views about 192 pixels wide, which can tell objects and read signs."""
    history: tuple[Annotated[int, Field(ge=1, le=REMEMBERED_VIEWS)], ...] = (3,)
    """How many decisions ago each remembered front view was taken."""
    trail: tuple[Annotated[int, Field(ge=1, le=REMEMBERED_DECISIONS)], ...] = (3, 8)
    """How many decisions ago each remembered position was passed."""
