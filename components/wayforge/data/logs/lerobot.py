"""Each episode of a LeRobot dataset, of version 2 or 3, as a `Log`."""

import io
import json
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import compose
from wayforge.data.logs.log import Pose, Shot
from wayforge.robots.lens import Lens
from wayforge.robots.profile import Profile

_POSES = ("x", "y", "yaw"), ("x", "y", "theta")
_VELOCITIES = "x.vel", "y.vel", "theta.vel"  # LeKiwi's, in m/s and degrees a second


def episodes_in(folder: Path) -> Iterator["LeRobotEpisode"]:
    try:
        info = json.loads((folder / "meta/info.json").read_bytes())
        if (listed := folder / "meta/episodes.jsonl").exists():
            rows = [json.loads(line) for line in listed.read_bytes().splitlines() if line.strip()]
        else:
            table = pq.read_table(folder / "meta/episodes")
            rows = table.select([name for name in table.column_names if not name.startswith("stats/")]).to_pylist()
        yield from (LeRobotEpisode(folder, info, row) for row in rows)
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        raise InputError(f"it is not a whole LeRobot dataset ({error!r}). Copy it again.") from error


class LeRobotEpisode:
    profile: Profile | None = None

    def __init__(self, folder: Path, info: dict, row: dict) -> None:
        self._folder, self._info, self._row, self._features = folder, info, row, info["features"]
        self.name = f"{folder}, episode {row['episode_index']}"
        self.cameras = [
            key for key, own in self._features.items() if own["dtype"] in ("image", "video") and "depth" not in key
        ]
        self.odometries = [key for key in self._features if key.startswith("observation.") and self._columns(key)]

    def listing(self) -> str:
        lines = (f"{key}  {own['dtype']}  {own.get('names') or own['shape']}" for key, own in self._features.items())
        return "\n  ".join(
            [f"Odometry has the names x, y and yaw, or {', '.join(_VELOCITIES)}. Its features are:", *lines]
        )

    def has(self, topic: str, role: str) -> bool:
        return topic in (self.cameras if role == "camera" else self.odometries)

    def lens(self, camera: str) -> Lens:
        raise InputError("a LeRobot dataset holds no calibration. Give --robot a profile that has one.")

    def mount(self, camera: str, odometry: str) -> dict[str, float]:
        raise InputError("a LeRobot dataset does not say where its cameras are. Give --robot a profile.")

    def events(self, cameras: Sequence[str], odometry: str) -> Iterator[Pose | Shot]:
        columns, pose, before = self._columns(odometry), np.zeros(3), None
        try:
            videos = {key: self._video(key) for key in cameras if self._features[key]["dtype"] == "video"}
            for row in self._rows([odometry, *(key for key in cameras if key not in videos)]):
                time, values = row["timestamp"], np.take(row[odometry], list(columns.values()))
                if tuple(columns) != _VELOCITIES:
                    pose = values
                elif before:
                    motion = (values + before[1]) / 2 * (time - before[0]) * [1, 1, math.pi / 180]
                    half = motion * [0, 0, 0.5]
                    pose = compose(compose(pose, half), motion - half)
                before = time, values
                yield Pose(time, (*pose[:2], 0, math.cos(pose[2] / 2), 0, 0, math.sin(pose[2] / 2)))
                for view, key in enumerate(cameras):
                    if picture := next(videos[key], None) if key in videos else partial(_decoded, row[key]["bytes"]):
                        yield Shot(time, view, picture)
        except (OSError, KeyError, pa.ArrowException, av.FFmpegError) as error:
            raise InputError(f"its files are not whole ({error}). Copy the dataset again.") from error

    def _columns(self, key: str) -> dict[str, int]:
        names = self._features[key].get("names") or []
        names = next(iter(names.values())) if isinstance(names, dict) else names
        found = next((own for own in (*_POSES, _VELOCITIES) if set(own) <= set(map(str, names))), ())
        return {name: names.index(name) for name in found}

    def _file(self, template: str, prefix: str, **more: str) -> Path:
        index = self._row["episode_index"]
        numbers = {name: self._row.get(f"{prefix}/{name}") for name in ("chunk_index", "file_index")}
        chunk = index // self._info.get("chunks_size", 1000)
        return self._folder / self._info[template].format(episode_index=index, episode_chunk=chunk, **numbers, **more)

    def _rows(self, keys: list[str]) -> Iterator[dict]:
        file = pq.ParquetFile(self._file("data_path", "data"))
        for group in range(file.num_row_groups):
            own = file.read_row_group(group, ["episode_index"])[0].to_numpy() == self._row["episode_index"]
            for number, batch in enumerate(file.iter_batches(64, [group], ["timestamp", *keys]) if own.any() else ()):
                yield from batch.filter(pa.array(own[64 * number :][:64])).to_pylist()

    def _video(self, key: str) -> Iterator[Callable[[], Any]]:
        start = self._row.get(f"videos/{key}/from_timestamp", 0)
        with av.open(self._file("video_path", f"videos/{key}", video_key=key)) as video:
            video.seek(int(start * av.time_base))
            for frame in video.decode(video=0):
                if frame.time > start - 0.5 / self._info["fps"]:
                    yield partial(frame.to_ndarray, format="rgb24")


def _decoded(data: Any) -> np.ndarray:
    try:
        return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
    except OSError as error:
        raise ValueError(error) from error
