"""What the annotator does, and with which models."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from wayforge.settings import Settings
from wayforge.training.config import Schedule

Job = Literal["filter", "rewrite", "align", "flywheel"]


class AnnotationConfig(Settings):
    model: str = Field(min_length=1)
    """Its name at the endpoint; or, without one, a folder or a Hugging Face name."""
    jobs: tuple[Job, ...] = ("rewrite",)
    endpoint: str | None = None
    student: str | None = None
    """The local model that the flywheel distils into. Without an endpoint, `model` by default."""
    episodes: PositiveInt | None = None
    """Each job takes only so many, spread evenly. For `filter` they are scenes."""
    criteria: str = "it is too dark, blurred or broken to navigate by, or a camera is inside a wall or an object"
    """When a scene is dropped."""
    least_agreement: float = Field(default=0.7, ge=0, le=1)
    """The share of a route's frames that an alignment must put in their true step."""
    seeds: PositiveInt = 2000
    """Frames that `model` reasons about."""
    rounds: NonNegativeInt = 2
    steps: PositiveInt = 300
    batch: PositiveInt = 8
    learning_rate: PositiveFloat = 4e-4
    lora_rank: PositiveInt = 16
    parallel: PositiveInt = 4
    """Requests in flight, or a local model's batch."""
    retries: NonNegativeInt = 5
    timeout: PositiveFloat = 120
    request: dict[str, Any] = {}
    """More fields for each request's body."""
    processor: dict[str, Any] = {}
    """Options of the local models' processors."""

    @property
    def schedule(self) -> Schedule:
        return Schedule(**self.model_dump(include={"steps", "batch", "learning_rate", "lora_rank"}), save_every=50)
