"""DAgger. Each round is two stages: the policy drives and the expert relabels, and then training goes on."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from wayforge.training.config import MOST_ROUNDS, Schedule
from wayforge_flows.config import RunConfig
from wayforge_flows.stage import Stage
from wayforge_flows.stages.generate import Generate
from wayforge_flows.stages.train import Train
from wayforge_flows.stages.validate import refuse_failures


class Relabel(Generate):
    turn: ClassVar[int]
    tasks, needs_a_model, needs = ("point", "multitask"), True, "scoring"
    sources = (*Generate.sources, "wayforge.models", "wayforge.data", Generate.__module__)

    def settings(self) -> Any:
        return super().settings(), self.config.dagger.scenes

    def inputs(self) -> list[Path]:
        return [self.output_of(imitator(self.turn - 1)) / "policy", *super().inputs()]

    def _scenes(self) -> tuple[list[str], list[str]]:
        """Generated ones that nothing has trained on yet."""
        train, count = self.config.scenes.train, self.config.dagger.scenes * bool(self.config.scenes.train.generated)
        more = train.model_copy(update={"generated": train.generated + self.turn * count})
        return more.sources("train", self.config.seed)[more.generated - count :], []

    @property
    def _seed(self) -> int:
        return self.config.seed + self.turn * 2**31

    def _demonstrate(self, drawn: Iterator[tuple]) -> Iterator[tuple[int, Any]]:
        from wayforge.models.checkpoint import load_policy
        from wayforge.rollout.demonstration import relabel

        episodes, policy = list(drawn), load_policy(self.inputs()[0], self.config.device)
        shown = relabel(policy, [own[1:] for own in episodes], *self._recording)
        return zip((own[0] for own in episodes), shown, strict=True)

    def finalise(self, work: Path, output: Path) -> dict:
        from wayforge.data.validation import validate_dataset

        result = super().finalise(work, output)
        refuse_failures(self, validate_dataset(output, work / "docs"), work / "docs")
        return result


class Retrain(Train):
    turn: ClassVar[int]
    tasks = "point", "multitask"
    sources = (*Train.sources, Train.__module__)

    def settings(self) -> Any:
        return super().settings(), self.config.dagger.weight

    def schedules(self) -> list[Schedule]:
        return [self.config.shared(f"dagger.{system}") for system in self._systems]

    def inputs(self) -> list[Path]:
        return [self.output_of(imitator(self.turn - 1)) / "policy", *self._datasets()]

    def _datasets(self) -> dict[Path, float]:
        weight = self.config.dagger.weight / self.turn
        return super()._datasets() | {self.output_of(relabel): weight for relabel, _ in _ROUNDS[: self.turn]}

    def _start(self) -> Any:
        from wayforge.models.checkpoint import load_policy

        return load_policy(self.inputs()[0])


def _numbered(kind: type, command: str, folder: str, turn: int) -> type[Stage]:
    """A subclass that workers and pods can import by its name."""
    facts = {"turn": turn, "name": f"{command}{turn}", "folder": f"{folder}-{turn}", "__module__": __name__}
    return globals().setdefault(name := f"{kind.__name__}{turn}", type(name, (kind,), facts))


_ROUNDS = [
    (_numbered(Relabel, "relabel", "relabelled", turn), _numbered(Retrain, "retrain", "dagger", turn))
    for turn in range(1, MOST_ROUNDS + 1)
]


def imitator(rounds: int) -> type[Stage]:
    """The stage whose checkpoint has had that many."""
    return _ROUNDS[rounds - 1][1] if rounds else Train


def dagger_stages(config: RunConfig) -> list[type[Stage]]:
    return [stage for own in _ROUNDS[: config.dagger.rounds] for stage in own]
