"""Workers write shards; one last step numbers them into a LeRobot v3 dataset."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import simplejpeg

from wayforge.contracts.cameras import Rig
from wayforge.data import schema
from wayforge.data.statistics import Statistics
from wayforge.rollout.demonstration import Demonstration

_JPEG_QUALITY = 90


def write_shard(
    path: Path, rig: Rig, demonstrations: Iterable[tuple[int, Demonstration]], task: str, recorded: bool = False
) -> None:
    """Write (scene index, demonstration) pairs, with episodes and frames numbered from zero."""
    features, frames, shapes, instructions = schema.features(rig, task, recorded), 0, {}, []
    tables = [pa.table({name: schema.to_arrow([], feature) for name, feature in features.items()})]
    for episode, (scene, shown) in enumerate(demonstrations):
        steps = np.arange(len(shown.images))
        columns: dict = shown.columns | {"timestamp": steps / schema.FPS, "frame_index": steps, "index": steps + frames}
        columns |= {"scene_index": 0 * steps + scene, "episode_index": 0 * steps + episode, "task_index": 0 * steps}
        for view, name in enumerate(rig.names):
            columns[schema.image_key(name)] = [
                simplejpeg.encode_jpeg(image, _JPEG_QUALITY) for image in shown.images[:, view]
            ]
        tables.append(pa.table({name: schema.to_arrow(columns[name], feature) for name, feature in features.items()}))
        frames, shapes[scene] = frames + len(steps), shown.fingerprint
        instructions.append(shown.instruction)
    notes = {"fingerprints": json.dumps(shapes), "instructions": json.dumps(instructions)}
    _write_frames(pa.concat_tables(tables).replace_schema_metadata(notes), path)


def _write_frames(table: pa.Table, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, compression="snappy", use_dictionary=False, write_statistics=False)
    for pool in pa.default_memory_pool(), pa.system_memory_pool():  # the second trims malloc's fragmented heap
        pool.release_unused()


def finalise(shards: Sequence[tuple[str, Path]], folder: Path, planned: schema.Description) -> dict:
    """Join (split, shard) pairs, grouped by split, into `folder`. Returns LeRobot's `info`.

    `planned` lacks only what the shards tell: the fingerprints and the files.
    """
    features, shards = planned.features, [pair for pair in shards if pq.read_metadata(pair[1]).num_rows]
    total = sum(pq.read_metadata(shard).num_rows for _, shard in shards)
    statistics = {
        name: Statistics(feature, total) for name, feature in features.items() if feature["dtype"] != "string"
    }
    tasks: dict[str, int] = {}
    episodes: list[dict] = []
    splits: dict[str, list[int]] = {}
    files, frames, fingerprints = [], 0, [""] * len(planned.scenes)
    for number, (split, shard) in enumerate(shards):
        table = pq.ParquetFile(shard, pre_buffer=False).read(use_threads=False)
        for scene, fingerprint in json.loads(table.schema.metadata[b"fingerprints"]).items():
            fingerprints[int(scene)] = fingerprint
        lengths = np.bincount(table["episode_index"].to_numpy()).tolist()
        instructions = json.loads(table.schema.metadata[b"instructions"])
        numbers = np.repeat([tasks.setdefault(text, len(tasks)) for text in instructions], lengths)
        for name, offset in (("index", frames), ("episode_index", len(episodes)), ("task_index", numbers)):
            table = table.set_column(table.column_names.index(name), name, pa.array(table[name].to_numpy() + offset))
        _write_frames(table.replace_schema_metadata(), schema.data_file(folder, number))
        for name, own in statistics.items():
            own.add(table[name])
        files.append({"split": split, "episodes": len(lengths), "frames": len(table)})
        splits.setdefault(split, [len(episodes), 0])[1] = len(episodes) + len(lengths)
        for length, instruction in zip(lengths, instructions, strict=True):
            episodes.append(
                {
                    "episode_index": len(episodes),
                    "tasks": [instruction],
                    "length": length,
                    "dataset_from_index": frames,
                    "dataset_to_index": frames + length,
                    "data/chunk_index": number // schema.FILES_A_CHUNK,
                    "data/file_index": number % schema.FILES_A_CHUNK,
                    "meta/episodes/chunk_index": 0,
                    "meta/episodes/file_index": 0,
                }
            )
            frames += length
    info = {
        "codebase_version": "v3.0",
        "robot_type": planned.robot.get("robot", "planar"),
        "fps": schema.FPS,
        "total_episodes": len(episodes),
        "total_frames": frames,
        "total_tasks": len(tasks),
        "chunks_size": schema.FILES_A_CHUNK,
        "splits": {split: f"{first}:{last}" for split, (first, last) in splits.items()},
        "data_path": schema.DATA_PATH,
        "video_path": None,
        "features": features,
    }
    meta = folder / "meta"
    _write_frames(pa.Table.from_pylist(episodes), meta / "episodes/chunk-000/file-000.parquet")
    pd.DataFrame({"task_index": list(tasks.values())}, index=pd.Index(list(tasks), name="task")).to_parquet(
        meta / "tasks.parquet"
    )
    documents = {
        "info": info,
        "stats": {name: own.as_json() for name, own in statistics.items()},
        "wayforge": {
            "format_version": schema.FORMAT_VERSION,
            **asdict(replace(planned, fingerprints=fingerprints, files=files)),
        },
    }
    for name, document in documents.items():
        (meta / f"{name}.json").write_text(json.dumps(document, indent=1))
    return info
