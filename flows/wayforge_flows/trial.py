"""One policy on one batch of episodes: the unit that every evaluation is made of."""

from dataclasses import dataclass
from pathlib import Path

from wayforge_flows.config import RunConfig
from wayforge_flows.policies import open_policy


@dataclass(frozen=True)
class Trial:
    config: RunConfig
    policy: str
    sources: tuple[str, ...]
    count: int
    part: range
    control: str | None = None
    episode_file: Path | None = None
    """Frozen episodes to use in place of drawn ones."""

    def __call__(self) -> list[dict]:
        from wayforge.evaluation.baselines import CONTROLS
        from wayforge.evaluation.benchmark import draw_episodes, load_episodes
        from wayforge.evaluation.evaluator import run_episodes

        config, policy = self.config, open_policy(self.policy, self.config.device)
        if self.episode_file:
            episodes = load_episodes(self.episode_file)[self.part.start : self.part.stop]
        else:
            episodes = draw_episodes(self.sources, self.count, config.seed, config.body, self.part)
        try:
            return run_episodes(
                CONTROLS[self.control](policy) if self.control else policy,
                episodes,
                config.body,
                config.terms,
                config.renderer,
            )
        finally:
            getattr(policy, "close", lambda: None)()


def trials(
    config: RunConfig,
    policy: str,
    sources: list[str],
    count: int,
    control: str | None = None,
    episode_file: Path | None = None,
) -> list[Trial]:
    """Batches are cut by episode number alone, so no result depends on the number of workers."""
    size = config.evaluate.batch
    parts = (range(first, min(first + size, count)) for first in range(0, count, size))
    return [Trial(config, policy, tuple(sources), count, part, control, episode_file) for part in parts]


def conditions(config: RunConfig) -> dict:
    """What made a score."""
    return {
        "task": "point",
        "robot": "planar",
        "renderer": config.renderer,
        **config.model_dump(mode="json", include={"body", "terms", "seed"}),
    }
