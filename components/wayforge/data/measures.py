"""Reduces a dataset's files to the tables that its expectations are checked against."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wayforge.contracts.cameras import UNSEEN
from wayforge.contracts.language import PLANAR_TASKS, steps_of
from wayforge.contracts.robot import CONTROL_PERIOD
from wayforge.data import schema
from wayforge.data.reader import Frames
from wayforge.tasks.site import Ground

_NEAR_WALL = 0.7  # m; a view that is closer than this to something may rightly be all one colour
_FASTEST = 8.0  # m/s; a driver is not held to the profile, but odometry that says more is in other units


def measure_file(folder: Path, number: int) -> dict[str, pd.DataFrame]:
    """`files`, with one row; and for a file that can be read, `scenes`, `frames`, and its task's own table."""
    description, path = schema.Description.read(folder), schema.data_file(folder, number)
    expected, first = description.files[number], sum(file["episodes"] for file in description.files[:number])
    file = {
        "name": f"{path.relative_to(folder)} (episodes {first} to {first + expected['episodes'] - 1})",
        "schema_problem": "",
    }
    try:
        found = pq.read_schema(path)
        for name, feature in description.features.items():
            if name not in found.names or found.field(name).type != schema.to_arrow([], feature).type:
                raise ValueError(f"column {name} is missing, or is not {feature['dtype']} {feature['shape']}")
        frames = Frames(folder, [number])
        if len(frames) != expected["frames"]:
            raise ValueError(f"it has {len(frames)} frames, not {expected['frames']}")
        present = np.unique(frames["scene_index"])
        grounds = {} if description.recorded else {index: description.ground(index) for index in present}
        tables = _measure_frames(folder, frames, grounds)
    except (OSError, ValueError, LookupError, pa.ArrowException) as error:
        return {"files": pd.DataFrame([file | {"schema_problem": str(error)}])}
    scenes = [
        {"name": description.scenes[index], "split": expected["split"], "fingerprint": description.fingerprints[index]}
        | {"episodes": np.unique(frames["episode_index"][frames["scene_index"] == index]).tolist()}
        for index in present
    ]
    return {"files": pd.DataFrame([file]), "scenes": pd.DataFrame(scenes), **tables}


def _measure_frames(folder: Path, frames: Frames, grounds: dict[int, Ground]) -> dict[str, pd.DataFrame]:
    numeric = [
        name for name, feature in frames.description.features.items() if feature["dtype"] not in ("image", "string")
    ]
    not_finite = sum((~np.isfinite(frames[name])).reshape(len(frames), -1).sum(1) for name in numeric)
    flat = np.array([_flat_views(frames, row) for row in range(len(frames))])
    # One view may rightly be filled by a curtain or a plain floor, but never all through an episode.
    always = pd.DataFrame(flat).groupby(frames["episode_index"]).transform("all").to_numpy()
    task = frames.description.task
    if task != "traverse":
        own = {"point": _measure_waypoints(frames, grounds, np.equal(not_finite, 0))}
        own |= {task: _measure_words(frames)} if task == "multitask" else {}
        far = np.median(frames["world.ranges"], axis=-1) > _NEAR_WALL
        blank = (always if frames.description.recorded else flat & far).sum(1)
    else:
        from wayforge.data.motion_measures import measure_motions

        own = {task: measure_motions(folder, frames)}
        blank = (always | flat.all(1, keepdims=True)).sum(1)
    common = {
        "values_not_finite": not_finite,
        "blank_views": blank,
        "timestamp_error": np.abs(frames["timestamp"] - frames["frame_index"] / schema.FPS),
    }
    return {
        name: pd.DataFrame({"episode": frames["episode_index"], **columns})
        for name, columns in ({"frames": common} | own).items()
    }


def _measure_waypoints(frames: Frames, grounds: dict[int, Ground], finite: np.ndarray) -> dict[str, np.ndarray]:
    rig, body = frames.rig, frames.description.body
    pixel, action = frames["affordance.pixel"], frames["action"]
    in_image = _in_image(pixel, len(rig.cameras))
    clearance = np.full(len(frames), np.nan)
    for index, ground in grounds.items():
        here = np.flatnonzero((frames["scene_index"] == index) & in_image & (pixel[:, 0] >= 0) & finite)
        clearance[here] = ground.pixel_clearance(
            rig, frames["world.pose"][here], frames["world.mounts"][here], pixel[here]
        )
    strides = np.linalg.norm(np.diff(action[..., :2], axis=1, prepend=0), axis=-1)
    limit = _FASTEST if frames.description.recorded else body.max_speed
    return {
        "pixel_in_image": in_image,
        "pixel_clearance_in_radii": clearance / body.radius,
        "stride_over_limit": strides.max(1) / (limit * CONTROL_PERIOD),
        "heading_norm_error": np.abs(np.linalg.norm(action[..., 2:4], axis=-1) - 1).max(1),
        "arrive_is_binary": np.isin(action[..., 4], (0, 1)).all(1),
        "goal_distance": np.linalg.norm(frames["observation.goal"], axis=1),
    }


def _in_image(pixels: np.ndarray, views: int) -> np.ndarray:
    return np.isin(pixels[:, 0], np.arange(UNSEEN, views)) & ((pixels[:, 1:] >= 0) & (pixels[:, 1:] <= 1)).all(1)


def _measure_words(frames: Frames) -> dict[str, np.ndarray]:
    kind, step = frames["task.kind"], frames["task.step"]
    steps = np.array([len(steps_of(frames.instructions[number])) for number in frames["task_index"]])
    return {
        "task_is_known": (kind >= 0) & (kind < len(PLANAR_TASKS)),
        "target_in_image": _in_image(frames["target.pixel"], len(frames.rig.cameras)),
        "step_in_order": (step < steps) & (step >= np.roll(step, 1) * (frames["frame_index"] > 0)),
        "reasons_if_due": frames["task.reasoning"].astype(bool) == (kind == PLANAR_TASKS.index("object")),
    }


def _flat_views(frames: Frames, row: int) -> np.ndarray:
    """[V]: whether each view is all one colour. A frame that does not decode counts as that."""
    try:
        views = frames.images(np.array(row))
    except ValueError:
        return np.ones(len(frames.rig.cameras), bool)
    return np.ptp(views[..., 1].reshape(len(views), -1), axis=1) <= 1
