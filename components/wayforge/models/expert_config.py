"""The size of a flow-matching action expert."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from wayforge.settings import Settings


class ExpertConfig(Settings):
    width: int = Field(default=160, gt=0, multiple_of=32)
    layers: PositiveInt = 3
    steps: PositiveInt = 3
    """Of Euler's method, from noise to a chunk."""
    temperature: NonNegativeFloat = 0.0
    """Scales that noise. At 1 a chunk is a fair sample, and at 0 it is the likeliest."""
