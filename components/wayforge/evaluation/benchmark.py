"""The episodes of an evaluation: drawn from a seed, or frozen in a file."""

import json
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.settings import Settings, explain
from wayforge.tasks.point import Episode, sample_episodes
from wayforge.tasks.site import open_site
from wayforge.world.sources import open_scene


def draw_episodes(
    sources: Sequence[str], count: int, seed: int, body: Body, part: range | None = None
) -> list[Episode]:
    """The episodes numbered `part` of `count`, which the scenes share evenly and in order."""
    episodes = []
    for scene, group in groupby(range(count) if part is None else part, lambda number: number * len(sources) // count):
        numbers = list(group)
        episodes += sample_episodes(open_site(sources[scene], body), range(numbers[0], numbers[-1] + 1), seed)
    return episodes


class _EpisodeFile(Settings):
    format_version: Literal[1]
    task: Literal["point"]
    scenes: dict[str, str] = {}
    """Each scene's fingerprint, so that a changed scene is noticed."""
    episodes: list[Episode] = Field(min_length=1)


def save_episodes(records: list[dict], path: Path) -> None:
    """Freeze the episodes of an evaluation's records."""
    episodes = [Episode(**record["episode"]) for record in records]
    scenes = {source: open_scene(source).fingerprint for source in dict.fromkeys(episode.scene for episode in episodes)}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        _EpisodeFile(format_version=1, task="point", scenes=scenes, episodes=episodes).model_dump_json(indent=1)
    )


def load_episodes(path: Path) -> list[Episode]:
    try:
        stored = _EpisodeFile.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        raise InputError(f"{path} is not an episode file. {explain(error):.600}") from error
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the episode file {path}: {error}. `--save-episodes` writes one.") from error
    for source, fingerprint in stored.scenes.items():
        if open_scene(source).fingerprint != fingerprint:
            raise InputError(
                f"{source} is no longer the scene that {path} was drawn in. Restore it, or draw new episodes."
            )
    return stored.episodes
