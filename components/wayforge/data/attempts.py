"""`meta/attempts.parquet` of a traverse dataset: every route that was tried, and why each reject failed."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.data.writer import write_shard
from wayforge.rollout.demonstration import Demonstration
from wayforge.rollout.pet import Reject
from wayforge.tasks.traverse import Traversal
from wayforge.world.procedural.obstacles import BEHAVIOURS

PATH = "meta/attempts.parquet"


def write_attempts(path: Path, rig: Rig, tried: Iterable[tuple[int, Traversal, Demonstration | Reject]]) -> None:
    """Write the shard `path` from (scene index, episode, outcome) triples, and beside it a row for each triple."""
    rows = []

    def kept() -> Iterable[tuple[int, Demonstration]]:
        for scene, episode, outcome in tried:
            failure = outcome if isinstance(outcome, Reject) else Reject("", "")
            rows.append({"kinds": episode.kinds, **asdict(failure), "episode": json.dumps(asdict(episode))})
            if isinstance(outcome, Demonstration):
                yield scene, outcome

    write_shard(path, rig, kept(), "traverse")
    path.with_suffix(".json").write_text(json.dumps(rows))


def gather_attempts(shards: Sequence[Path], folder: Path) -> dict:
    """Join the shards' rows, giving the kept ones their `episode_index`. Returns the tallies."""
    rows = [row for shard in shards for row in json.loads(shard.with_suffix(".json").read_bytes())]
    kept, rejects = [row for row in rows if not row["reason"]], Counter(row["reason"] for row in rows if row["reason"])
    if not kept:
        raise InputError(
            f"none of {len(rows)} motions passed the Track filter ({dict(rejects)}); in the first, "
            f"{rows[0]['detail']}. Check the `humanoid` settings."
        )
    for row in rows:
        row["episode_index"] = None
    for index, row in enumerate(kept):
        row["episode_index"] = index
    (folder / PATH).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), folder / PATH, row_group_size=1000)
    by_kind = {
        kind: {name: sum(kind in row["kinds"] for row in own) for name, own in (("tried", rows), ("kept", kept))}
        for kind in BEHAVIOURS
    }
    return {"tried": len(rows), "rejects": dict(rejects.most_common()), "by_kind": by_kind}


def read_episodes(folder: Path, numbers: list[int]) -> dict[int, Traversal]:
    table, parser = pq.read_table(folder / PATH, filters=[("episode_index", "in", numbers)]), TypeAdapter(Traversal)
    return {row["episode_index"]: parser.validate_json(row["episode"]) for row in table.to_pylist()}
