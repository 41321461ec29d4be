"""The episodes of an evaluation: drawn from a seed, or frozen in a file."""

import json
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from wayforge.contracts.errors import InputError
from wayforge.contracts.language import PLANAR_TASKS
from wayforge.contracts.robot import Body
from wayforge.files import replacing
from wayforge.settings import Settings, explain
from wayforge.tasks.cases import CASES, task_of
from wayforge.tasks.episodes import sample_episodes
from wayforge.tasks.site import open_site
from wayforge.tasks.task import Episode
from wayforge.tasks.traverse import Traversal, sample_traversals
from wayforge.world.procedural.kinds import is_generated
from wayforge.world.sources import open_scene

_STAND_INS = 5


def draw_episodes(
    sources: Sequence[str], count: int, seed: int, body: Body, part: range | None = None, case: str = "point"
) -> list:
    """The episodes numbered `part` of `count`, which the scenes share evenly and in order."""
    episodes: list = []
    sample = sample_traversals if case == "traverse" else partial(sample_episodes, case=case)
    for scene, group in groupby(range(count) if part is None else part, lambda number: number * len(sources) // count):
        numbers = list(group)
        # A generated street may by chance have no shop that suits a case. The next then stands in for it.
        generated = case not in ("point", "traverse") and is_generated(sources[scene])
        for source in (tried := [*sources[scene:], *sources[:scene]][: _STAND_INS if generated else 1]):
            try:
                episodes += sample(open_site(source, body), range(numbers[0], numbers[-1] + 1), seed)
                break
            except InputError:
                if source == tried[-1]:
                    raise
    return episodes


class _EpisodeFile(Settings):
    format_version: Literal[1]
    scenes: dict[str, str] = {}
    """Each scene's fingerprint, so that a changed scene is noticed."""


class _PointFile(_EpisodeFile):
    task: Literal[*PLANAR_TASKS]  # type: ignore[valid-type]
    episodes: list[Episode] = Field(min_length=1)


class _TraverseFile(_EpisodeFile):
    task: Literal["traverse"]
    episodes: list[Traversal] = Field(min_length=1)


_FILE: TypeAdapter[_PointFile | _TraverseFile] = TypeAdapter(
    Annotated[_PointFile | _TraverseFile, Field(discriminator="task")]
)


def save_episodes(records: list[dict], path: Path, case: str) -> None:
    """Freeze the episodes of an evaluation's records."""
    write_episodes([record["episode"] for record in records], path, case)


def write_episodes(episodes: list[dict], path: Path, case: str) -> None:
    scenes = {source: open_scene(source).fingerprint for source in dict.fromkeys(one["scene"] for one in episodes)}
    with replacing(path) as file:
        file.write_text(
            json.dumps({"format_version": 1, "task": task_of(case), "scenes": scenes, "episodes": episodes})
        )


def load_episodes(path: Path, case: str | None = "point") -> list:
    """They must be of the task of `case`, if one is given."""
    try:
        stored = _FILE.validate_python(json.loads(path.read_bytes()))
    except ValidationError as error:
        raise InputError(f"{path} is not an episode file. {explain(error):.600}") from error
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the episode file {path}: {error}. `--save-episodes` writes one.") from error
    if case and stored.task != task_of(case):
        raise InputError(f"{path} holds {stored.task} episodes. Give --task {stored.task}.")
    cases = [name for name in CASES if task_of(name) == stored.task]
    for number, episode in enumerate(stored.episodes):
        if isinstance(episode, Episode) and episode.case not in cases:
            raise InputError(f"{path}: episode {number} has the case {episode.case!r}. Use one of: {', '.join(cases)}.")
    for source, fingerprint in stored.scenes.items():
        if open_scene(source).fingerprint != fingerprint:
            raise InputError(
                f"{source} is no longer the scene that {path} was drawn in. Restore it, or draw new episodes."
            )
    return stored.episodes
