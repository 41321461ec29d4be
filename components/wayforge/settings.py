"""The base of every typed config."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Immutable, and refuses unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
