"""What the user asked of a bench. Each bench module has one `measure(request)`, which returns its cases."""

from pathlib import Path
from typing import NamedTuple

from wayforge_flows.config import RunConfig, load_config
from wayforge_flows.policies import pin, reference_checkpoints


class Request(NamedTuple):
    scenes: list[Path]
    policies: list[str]
    preset: str | None
    overrides: list[str]

    def config(self, *sizes: str, preset: str | None = None) -> RunConfig:
        """The bench's own `sizes` and `preset`, under the user's overrides."""
        return load_config(preset or self.preset, overrides=[*sizes, *self.overrides])[0]

    def checkpoints(self, *usual: str) -> dict[str, Path]:
        """The user's, or else these reference ones."""
        workspace = load_config(self.preset)[1]
        named = {own: pin(own, workspace) for own in self.policies} or {
            own: reference_checkpoints()[own] for own in usual
        }
        return {name: Path(folder) for name, folder in named.items()}
