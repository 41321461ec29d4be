"""VLN-CE's R2R and RxR episodes, placed in imported scenes as episodes of the instruction task."""

import gzip
import json
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError, field_validator
from scipy.spatial.transform import Rotation

from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import bearing
from wayforge.contracts.language import steps_of
from wayforge.contracts.robot import Body
from wayforge.planning.astar import plan_route, route_length
from wayforge.settings import explain
from wayforge.tasks.task import Episode
from wayforge.world.importers.placement import Placement
from wayforge.world.scene import Scene, load_scene
from wayforge.world.walkability import Walkability

Units = Literal["m", "file"]
_Point = tuple[FiniteFloat, FiniteFloat, FiniteFloat]
_ON_THE_FLOOR = -0.2, 0.4  # m; Habitat's navigation mesh floats up to 0.3 m above a scan
_SHORTEST = 0.1  # m
MISSING, _ELSEWHERE = "missing scene", "another floor"


class _Goal(BaseModel):
    position: _Point


class _Instruction(BaseModel):
    instruction_text: str
    language: str | None = None


class HabitatEpisode(BaseModel):
    """Y is up, and an agent that is not turned faces -Z. The test splits have no goals."""

    episode_id: int | str
    scene_id: str
    start_position: _Point
    start_rotation: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    """x, y, z, w."""
    instruction: _Instruction
    goals: list[_Goal] | None = None
    reference_path: list[_Point] | None = None

    @field_validator("start_rotation")
    @classmethod
    def _turn_about_y(cls, quaternion: tuple) -> tuple:
        if Rotation.from_quat(quaternion).apply([0, 1, 0])[1] < 0.5:
            raise ValueError("it must be a turn about Y, as x, y, z, w")
        return quaternion

    @property
    def scene(self) -> str:
        return PureWindowsPath(self.scene_id).stem  # which takes either slash


class _File(BaseModel):
    episodes: list[HabitatEpisode] = Field(min_length=1)


def read_vlnce(path: Path) -> list[HabitatEpisode]:
    try:
        text = path.read_bytes()
        return _File.model_validate(
            json.loads(gzip.decompress(text) if path.suffix.lower() == ".gz" else text)
        ).episodes
    except ValidationError as error:
        raise InputError(f"{path} is not a VLN-CE episode file. {explain(error):.400}") from error
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {error}. Give a whole .json.gz or .json file of VLN-CE.") from error


def place_episodes(
    given: Sequence[HabitatEpisode], folders: Sequence[Path], body: Body, units: Units | None = None, language: str = ""
) -> tuple[list[Episode], Counter[str]]:
    """Those that the robot can walk, scene by scene, and a count of the others by cause.

    Each of `folders` is a scene or holds scenes. Several may be storeys of one building.
    """
    fates: list[Episode | str] = [_unusable(one, language) or MISSING for one in given]
    buildings = [one.scene for one in given]
    for folder in _scene_folders(folders):
        scene = load_scene(folder)
        names = scene.name, folder.resolve().name
        waiting = [at for at, name in enumerate(buildings) if name in names and fates[at] in (MISSING, _ELSEWHERE)]
        if waiting:
            matrix, grid = _from_habitat(scene, folder, units), scene.walkability(body.height).refined()
            for at in waiting:
                fates[at] = _place(given[at], matrix, grid, body.radius, str(folder), at)
    placed = sorted((fate for fate in fates if isinstance(fate, Episode)), key=lambda episode: episode.scene)
    return placed, Counter(fate for fate in fates if isinstance(fate, str))


def _scene_folders(folders: Sequence[Path]) -> list[Path]:
    found = []
    for folder in folders:
        if not (own := sorted(folder.glob("scene.npz")) or sorted(folder.glob("*/scene.npz"))):
            raise InputError(f"{folder} is no scene, and holds none. Make them with `wayforge scene import`.")
        found += [path.parent for path in own]
    return found


def _unusable(given: HabitatEpisode, language: str) -> str:
    if not (given.instruction.language or "en").lower().startswith(language.lower()):
        return "another language"
    if not given.goals:
        return "no goal"
    return "" if given.instruction.instruction_text.strip() else "no instruction"


def _from_habitat(scene: Scene, folder: Path, units: Units | None) -> np.ndarray:
    """[4, 4]. Habitat stands a mesh upright by a turn about x, as the import does, so the file's up axis cancels."""
    if scene.from_file is None:
        raise InputError(f"{folder} does not record the frame of a mesh. Import the building's mesh again.")
    metres = float(np.linalg.norm(scene.from_file[:3, 0]))
    if units is None and not np.isclose(metres, 1):
        raise InputError(
            f"{folder} was scaled by {metres:g} at import. Give --units m if the episodes are in metres, or "
            "--units file if they are in the mesh's own units."
        )
    return Placement("y", 1.0 if units == "m" else metres, -scene.from_file[2, 3]).matrix


def _place(
    given: HabitatEpisode, matrix: np.ndarray, grid: Walkability, radius: float, source: str, seed: int
) -> Episode | str:
    """The episode, or why there is none."""
    assert given.goals
    ends = given.start_position, given.goals[0].position
    points = np.array([ends[0], *(point for point in given.reference_path or () if point not in ends), ends[1]])
    points = points @ matrix[:3, :3].T + matrix[:3, 3]
    level = (points[:, 2] >= _ON_THE_FLOOR[0]) & (points[:, 2] <= _ON_THE_FLOOR[1])
    if not level.all():
        return "stairs" if level[0] else _ELSEWHERE
    roomy = [grid.sweeps_clear(point, point, radius) for point in points]
    if not (roomy[0] and roomy[-1]):
        return "unwalkable goal" if roomy[0] else "unwalkable start"
    start, *_, goal = stops = points[roomy, :2]
    try:
        geodesic = route_length(plan_route(grid, start, goal, radius))
        route = np.vstack([start, *(plan_route(grid, *leg, radius)[1:] for leg in pairwise(stops))])
    except InputError:
        return "no route"
    if geodesic < _SHORTEST:
        return "goal at the start"
    yaw = bearing(matrix[:3, :3] @ Rotation.from_quat(given.start_rotation).apply([0, 0, -1]))
    text = given.instruction.instruction_text.strip()
    steps = len(steps_of(text))
    facts = {
        "route": route.round(3).tolist(),
        "ends": [(step + 1) / steps for step in range(steps)],
        "group": given.instruction.language or "",
        "episode_id": given.episode_id,
    }
    pose = float(start[0]), float(start[1]), float(yaw)
    return Episode(source, pose, tuple(goal.tolist()), geodesic, seed, "instruction", text, facts=facts)
