"""One policy on one batch of episodes: the unit that every evaluation is made of."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from wayforge.contracts.robot import Body
from wayforge.robots.g1.config import Humanoid
from wayforge.tasks.cases import CASES
from wayforge.tasks.splits import SceneSet, Split
from wayforge.world.procedural.kinds import region_of
from wayforge_flows.config import RunConfig
from wayforge_flows.policies import open_policy

_MOST_HUMANOIDS = 15  # in a batch; each has a whole MuJoCo world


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
    case: str = "point"
    """Of the planar robot."""

    def __call__(self, policy: Any = None) -> list[dict]:
        """`policy` stands in for the one that is named."""
        policy = policy or open_policy(self.policy, self.config.device, self.config.task)
        try:
            return self._points(policy) if self.config.planar else self._traversals(policy)
        finally:
            getattr(policy, "close", lambda: None)()

    def _episodes(self, body: Body) -> list:
        from wayforge.evaluation.benchmark import draw_episodes, load_episodes

        case = self.case if self.config.planar else "traverse"
        if self.episode_file:
            return load_episodes(self.episode_file, case)[self.part.start : self.part.stop]
        return draw_episodes(self.sources, self.count, self.config.seed, body, self.part, case)

    def _points(self, policy: Any) -> list[dict]:
        from wayforge.evaluation.baselines import CONTROLS, told_otherwise
        from wayforge.evaluation.evaluator import run_episodes

        config, episodes = self.config, self._episodes(self.config.body)
        if self.control == "other-goal":
            episodes = told_otherwise(episodes)
        elif self.control:
            policy = CONTROLS[self.control](policy)
        return run_episodes(policy, episodes, config.body, config.terms, config.renderer)

    def _traversals(self, policy: Any) -> list[dict]:
        from wayforge.evaluation.motion_controls import controlled
        from wayforge.evaluation.traversals import run_traversals
        from wayforge.tasks.traverse import BODY

        policy, episodes, humanoid = controlled(self.control, policy, self._episodes(BODY), self.config.humanoid)
        return run_traversals(policy, episodes, humanoid, self.config.terms, self.config.renderer)


def trials(
    config: RunConfig,
    policy: str,
    sources: list[str],
    count: int,
    control: str | None = None,
    episode_file: Path | None = None,
    case: str = "point",
) -> list[Trial]:
    """Batches are cut by episode number alone, so no result depends on the number of workers."""
    size = config.evaluate.batch if config.planar else min(config.evaluate.batch, _MOST_HUMANOIDS)
    parts = (range(first, min(first + size, count)) for first in range(0, count, size))
    return [Trial(config, policy, tuple(sources), count, part, control, episode_file, case) for part in parts]


def sources_of(scenes: SceneSet, split: Split, seed: int, case: str) -> list[str]:
    """With generated scenes of the case's own kinds."""
    return (scenes if case == "point" else scenes.model_copy(update={"kinds": CASES[case].kinds})).sources(split, seed)


def stress_trials(config: RunConfig, policy: str, count: int) -> dict[str, list[Trial]]:
    """The same test episodes under each disturbance."""
    from wayforge.evaluation.robustness import stressed

    sources = config.scenes.test.sources("test", config.seed)
    return {
        name: trials(config.model_copy(update={"terms": terms}), policy, sources, count)
        for name, terms in stressed(config.terms).items()
    }


def conditions(config: RunConfig) -> dict:
    """What made a score."""
    robot = {"robot": "planar", "body": asdict(config.body)} if config.planar else robot_conditions(config.humanoid)
    split = "region" if any(region_of(source)[1] for source in config.scenes.test.imported) else "scene"
    return robot | {"split_by": split} | config.model_dump(mode="json", include={"task", "renderer", "terms", "seed"})


def robot_conditions(humanoid: Humanoid) -> dict:
    return {
        "robot": "g1" if humanoid.physics else "g1-kinematic",
        "tracker": humanoid.tracker_name if humanoid.physics else None,
        "mjcf": humanoid.mjcf,
    }
