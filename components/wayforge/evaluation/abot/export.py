"""Episodes and their scenes, written in the evaluator's layout."""

import json
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import bearing
from wayforge.contracts.robot import Body
from wayforge.planning.astar import plan_route
from wayforge.tasks.cases import task_of
from wayforge.tasks.site import Site
from wayforge.tasks.task import Episode
from wayforge.world.scene import save_scene
from wayforge.world.walkability import WALKABLE, Walkability

FORMAT_VERSION = 1
CASES = "point", "point/outdoors", "poi", "poi/unseen"


def export_episodes(episodes: Sequence[Episode], body: Body, folder: Path) -> None:
    """The folder appears whole or not at all. Episode N becomes `traj_N`."""
    if others := {getattr(episode, "case", "traverse") for episode in episodes} - set(CASES):
        raise InputError(f"the evaluator cannot judge {min(others)} episodes. It can judge {', '.join(CASES)}.")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists. Remove it, or give another --out.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".exporting-") as scratch:
        root = Path(scratch, "export")
        for index, source in enumerate(dict.fromkeys(episode.scene for episode in episodes)):
            site, name = Site(source, body), f"{index:03d}_" + re.sub(r"\W+", "-", Path(source).name)
            save_scene(site.scene, root / "scenes" / name)
            _write_map(site.grid, root / "occmaps" / name / "map")
            (annotations := root / "annotations" / name).mkdir(parents=True)
            for number, episode in enumerate(episodes):
                if episode.scene == source:
                    (annotations / f"traj_{number}.json").write_text(json.dumps(_annotation(site, episode)))
        root.replace(folder)


def _annotation(site: Site, episode: Episode) -> dict:
    """The evaluator takes the trajectory's length as the shortest, and its last point as the goal."""
    try:
        route = plan_route(site.grid, np.array(episode.start), np.array(episode.goal), site.body.radius)
    except InputError as error:
        raise InputError(f"in {site.source}, {error} Give the --radius and --height of the episodes' robot.") from error
    label = {}
    if task_of(episode.case) == "poi":
        shop = site.scene.shops[episode.facts["shop"]]
        route = np.vstack([route, np.reshape(shop.entrance, (2, 2)).mean(0)])
        label = {"extend": {"goal_label": shop.name}}
    yaws = [episode.start[2], *bearing(np.diff(route, axis=0)).tolist()]
    trajectory = [
        {"x": x, "y": y, "z": 0.0, "roll": 0.0, "pitch": 0.0, "yaw": yaw}
        for (x, y), yaw in zip(route.tolist(), yaws, strict=True)
    ]
    return {"format_version": FORMAT_VERSION, "trajectory": trajectory, "label": label}


def _write_map(grid: Walkability, folder: Path) -> None:
    """Columns run towards -x and rows towards +y: the POI task and the height look-up ignore any other corners."""
    rows, columns = grid.cells.shape
    corners = grid.to_world(np.array([(0, 0), (columns, 0), (0, rows), (columns, rows)]))
    low = corners.min(0)
    width, height = np.ceil((corners.max(0) - low) / grid.resolution - 1e-6).astype(int)
    upright = Walkability(np.zeros((height, width), np.uint8), grid.resolution, np.array([*low, 0.0]))
    free = upright.under(replace(grid, cells=(grid.cells == WALKABLE).view(np.uint8)))[:, ::-1]
    (west, south), (east, north) = low, low + grid.resolution * np.array([width, height])
    folder.mkdir(parents=True)
    Image.fromarray(free * np.uint8(255)).save(folder / "occ_map.png")
    Image.new("F", (width, height)).save(folder / "occ_map_height.tiff", compression="tiff_adobe_deflate")
    (folder / "occ_map_meta.txt").write_text(
        f"Top Left: ({east}, {south})\nTop Right: ({west}, {south})\n"
        f"Bottom Left: ({east}, {north})\nBottom Right: ({west}, {north})\n"
        f"Image size in pixels: {width}, {height}\n"
    )
