"""Measures a traverse dataset's motions, by replaying what was stored among its scenes' solids."""

from pathlib import Path

import numpy as np

from wayforge.contracts.motion import CHUNK_FRAMES, FRAME, moved
from wayforge.data.attempts import read_episodes
from wayforge.data.reader import Frames
from wayforge.robots.g1.flaws import find_flaws
from wayforge.robots.g1.model import world_model
from wayforge.tasks.site import open_site
from wayforge.tasks.surroundings import Surroundings

_FLAWS = ("beyond_limits", "slide", "sinking", "penetration")


def measure_motions(folder: Path, frames: Frames) -> dict[str, np.ndarray]:
    """Columns with a row for each frame: the worst of its chunk."""
    numbers, description = np.unique(frames["episode_index"]).tolist(), frames.description
    episodes, found = read_episodes(folder, numbers), {name: np.full(len(frames), np.nan) for name in _FLAWS}
    sites = {source: open_site(source, description.body) for source in {one.scene for one in episodes.values()}}
    for number in numbers:
        rows = np.flatnonzero(frames["episode_index"] == number)
        motion = moved(frames["world.start"][rows[0]], frames["action"][rows].reshape(-1, FRAME))
        if not np.isfinite(motion).all():
            continue
        around = Surroundings(sites[episodes[number].scene], episodes[number])
        model = world_model(description.robot["mjcf"], around.boxes)
        flaws = find_flaws(model, motion, frames["world.stance"][rows].reshape(-1, 2) > 0)
        for name, column in found.items():
            column[rows] = getattr(flaws, name).reshape(-1, CHUNK_FRAMES).max(1)
    return found | {"quaternion_norm_error": np.abs(np.linalg.norm(frames["action"][..., 3:7], axis=-1) - 1).max(1)}
