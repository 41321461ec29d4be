"""Reduces a dataset's files to the tables that its expectations are checked against."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wayforge.contracts.cameras import UNSEEN
from wayforge.contracts.robot import CONTROL_PERIOD
from wayforge.data import schema
from wayforge.data.reader import Frames
from wayforge.tasks.site import Ground

_NEAR_WALL = 0.7  # m; a view that is closer than this to something may rightly be all one colour


def measure_file(folder: Path, number: int) -> dict[str, pd.DataFrame]:
    """`files`, with one row; and for a file that can be read, `frames` and `scenes`."""
    description, path = schema.Description.read(folder), schema.data_file(folder, number)
    expected, first = description.files[number], sum(file["episodes"] for file in description.files[:number])
    file = {
        "name": f"{path.relative_to(folder)} (episodes {first} to {first + expected['episodes'] - 1})",
        "schema_problem": "",
    }
    try:
        found = pq.read_schema(path)
        for name, feature in schema.features(description.rig).items():
            if name not in found.names or found.field(name).type != schema.to_arrow([], feature).type:
                raise ValueError(f"column {name} is missing, or is not {feature['dtype']} {feature['shape']}")
        frames = Frames(folder, [number])
        if len(frames) != expected["frames"]:
            raise ValueError(f"it has {len(frames)} frames, not {expected['frames']}")
        grounds = {index: description.ground(index) for index in np.unique(frames["scene_index"])}
        table = _measure_frames(frames, grounds)
    except (OSError, ValueError, IndexError, pa.ArrowException) as error:
        return {"files": pd.DataFrame([file | {"schema_problem": str(error)}])}
    scenes = [
        {"name": description.scenes[index], "split": expected["split"], "fingerprint": ground.fingerprint}
        | {"episodes": np.unique(frames["episode_index"][frames["scene_index"] == index]).tolist()}
        for index, ground in grounds.items()
    ]
    return {"files": pd.DataFrame([file]), "frames": table, "scenes": pd.DataFrame(scenes)}


def _measure_frames(frames: Frames, grounds: dict[int, Ground]) -> pd.DataFrame:
    rig, body, rows = frames.rig, frames.description.body, np.arange(len(frames))
    numeric = [name for name, feature in schema.features(rig).items() if feature["dtype"] != "image"]
    not_finite = sum((~np.isfinite(frames[name])).reshape(len(rows), -1).sum(1) for name in numeric)
    pixel, action = frames["affordance.pixel"], frames["action"]
    in_image = np.isin(pixel[:, 0], np.arange(UNSEEN, len(rig.cameras))) & (
        (pixel[:, 1:] >= 0) & (pixel[:, 1:] <= 1)
    ).all(1)
    clearance = np.full(len(rows), np.nan)
    for index, ground in grounds.items():
        here = np.flatnonzero((frames["scene_index"] == index) & in_image & (pixel[:, 0] >= 0) & (not_finite == 0))
        clearance[here] = ground.pixel_clearance(
            rig, frames["world.pose"][here], frames["world.mounts"][here], pixel[here]
        )
    flat = np.array([_flat_views(frames, row) for row in range(len(frames))])
    strides = np.linalg.norm(np.diff(action[..., :2], axis=1, prepend=0), axis=-1)
    return pd.DataFrame(
        {
            "episode": frames["episode_index"],
            "values_not_finite": not_finite,
            "blank_views": (flat & (np.median(frames["world.ranges"], axis=-1) > _NEAR_WALL)).sum(1),
            "pixel_in_image": in_image,
            "pixel_clearance_in_radii": clearance / body.radius,
            "stride_over_limit": strides.max(1) / (body.max_speed * CONTROL_PERIOD),
            "heading_norm_error": np.abs(np.linalg.norm(action[..., 2:4], axis=-1) - 1).max(1),
            "arrive_is_binary": np.isin(action[..., 4], (0, 1)).all(1),
            "goal_distance": np.linalg.norm(frames["observation.goal"], axis=1),
            "timestamp_error": np.abs(frames["timestamp"] - frames["frame_index"] / schema.FPS),
        }
    )


def _flat_views(frames: Frames, row: int) -> np.ndarray:
    """[V]: whether each view is all one colour. A frame that does not decode counts as that."""
    try:
        views = frames.images(np.array(row))
    except ValueError:
        return np.ones(len(frames.rig.cameras), bool)
    return np.ptp(views[..., 1].reshape(len(views), -1), axis=1) <= 1
