"""What a Wayforge dataset holds: LeRobot v3 features, and `meta/wayforge.json` beside them."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from wayforge.contracts.cameras import RANGE_COLUMNS, Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.motion import CHUNK_FRAMES, FRAME, RANGE_BANDS
from wayforge.contracts.robot import CONTROL_PERIOD, HORIZON, Body
from wayforge.rollout.labels import WORDS
from wayforge.rollout.terms import STEPS_A_FRAME
from wayforge.tasks.site import Ground

FORMAT_VERSION = 1
FPS = round(1 / (CONTROL_PERIOD * STEPS_A_FRAME))
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
FILES_A_CHUNK = 1000
_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def image_key(camera: str) -> str:
    return f"observation.images.{camera}"


def features(rig: Rig, task: str, recorded: bool = False) -> dict[str, dict]:
    """LeRobot's description of each column. `world.*` is privileged: labels and rewards may read it, inputs may not."""

    def feature(dtype: str, *shape: int, names: str = "") -> dict:
        return {"dtype": dtype, "shape": list(shape), "names": names.split() or None}

    views = len(rig.cameras)
    point = {
        "observation.state": feature("float32", 3, names="x y yaw"),
        "observation.goal": feature("float32", 2, names="forward left"),
        "action": feature("float32", HORIZON, 5),
        "affordance.pixel": feature("float32", 3, names="view u v"),
        "affordance.intent": feature("float32", 3, names="view u v"),
        "world.ranges": feature("float32", views, RANGE_COLUMNS),
        "world.pose": feature("float64", 3, names="x y yaw"),
        "world.mounts": feature("float32", views, 3),
    }
    in_words = {
        "task.kind": feature("int64", 1),
        "task.step": feature("int64", 1),
        "task.reasoning": feature("string", 1),
        "target.sighting": feature("int64", 1),
        "target.point": feature("float32", 2, names="forward left"),
        "target.pixel": feature("float32", 3, names="view u v"),
        "action.clear": feature("float32", HORIZON),
        "world.focus": feature("float32", 3, names="view u v"),
        "world.words": feature("int16", views, RANGE_COLUMNS, WORDS),
    }
    traverse = {
        "observation.state": feature("float32", FRAME),
        "action": feature("float32", CHUNK_FRAMES, FRAME),
        "stop": feature("int64", 1),
        "behaviour": feature("int64", 1),
        "world.stance": feature("float32", CHUNK_FRAMES, 2),
        "world.start": feature("float64", 3, names="x y yaw"),
        "world.offset": feature("float32", 3, names="x y yaw"),
        "world.obstacle": feature("float32", 3, names="kind reach level"),
        "world.ranges": feature("float32", len(RANGE_BANDS), RANGE_COLUMNS),
    }
    return {
        **{
            image_key(name): feature("image", rig.height, rig.width, 3, names="height width channels")
            for name in rig.names
        },
        **{"point": point, "multitask": point | in_words, "traverse": traverse}[task],
        **({"world.times": feature("float64", 2, names="frame pixel")} if recorded else {}),
        "timestamp": feature("float32", 1),
        **{
            name: feature("int64", 1) for name in ("scene_index", "frame_index", "episode_index", "index", "task_index")
        },
    }


def to_arrow(values: np.ndarray | list[bytes], feature: dict) -> pa.Array:
    if feature["dtype"] == "image":
        return pa.StructArray.from_arrays(
            [pa.array(values, pa.binary()), pa.nulls(len(values), pa.string())], fields=_IMAGE
        )
    if feature["dtype"] == "string":
        return pa.array(values, pa.string())
    array = pa.array(np.asarray(values, feature["dtype"]).ravel())
    for size in reversed(feature["shape"]) if feature["shape"] != [1] else ():
        array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, size, dtype=np.int32), array)
    return array


def from_arrow(column: pa.ChunkedArray, feature: dict) -> np.ndarray:
    """A column that is no image as [rows, *shape], or as [rows] for a scalar."""
    values = column.combine_chunks()
    while pa.types.is_list(values.type):
        values = values.flatten()
    return values.to_numpy(zero_copy_only=False).reshape(
        len(column), *(feature["shape"] if feature["shape"] != [1] else ())
    )


def data_file(folder: Path, number: int) -> Path:
    chunk, file = divmod(number, FILES_A_CHUNK)
    return folder / DATA_PATH.format(chunk_index=chunk, file_index=file)


@dataclass(frozen=True)
class Description:
    """The contents of `meta/wayforge.json`."""

    rig: Rig
    body: Body
    scenes: list[str]
    """What `scene_index` refers to."""
    fingerprints: list[str]
    files: list[dict]
    """Each data file's `split`, and its number of `episodes` and `frames`."""
    task: str = "point"
    robot: dict = field(default_factory=dict)
    """For the G1: whether physics checked its motions, behind which tracker, and its model."""
    recorded: bool = False
    """It comes from a robot's logs, so its `scenes` are recordings, and have no geometry."""
    labelled_by: str = ""
    """The model that wrote its instructions and reasoning. Without one, they come from the scenes' ground truth."""

    @property
    def features(self) -> dict[str, dict]:
        return features(self.rig, self.task, self.recorded)

    @classmethod
    def read(cls, folder: Path) -> "Description":
        path = folder / "meta/wayforge.json"
        try:
            stored = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(
                f"{folder} is not a whole Wayforge dataset ({error}). `wayforge generate` and `data import` write them."
            ) from error
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} has dataset format {stored['format_version']}. Upgrade Wayforge to read it.")
        return cls(
            Rig.from_dict(stored["rig"]),
            Body(**stored["body"]),
            stored["scenes"],
            stored["fingerprints"],
            stored["files"],
            stored["task"],
            stored["robot"],
            stored.get("recorded", False),
            stored.get("labelled_by", ""),
        )

    def ground(self, scene: int) -> Ground:
        """The geometry that a scene's frames were recorded in."""
        ground = Ground(self.scenes[scene], self.body)
        if ground.fingerprint != self.fingerprints[scene]:
            raise InputError(
                f"{self.scenes[scene]} has changed since the dataset was recorded. Restore it, or generate again."
            )
        return ground

    def files_of(self, split: str) -> list[int]:
        return [number for number, file in enumerate(self.files) if file["split"] == split]
