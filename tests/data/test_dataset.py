import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import simplejpeg

from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import to_world
from wayforge.data import reader, schema
from wayforge.data.noise import Noise, PointNoise, drift_goals
from wayforge.data.reader import Frames, Stream
from wayforge.data.samples import Samples
from wayforge.data.statistics import Statistics
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.world.scene import save_scene
from wayforge.world.sources import open_scene
from wayforge_flows.config import load_config
from wayforge_flows.stage import content, execute
from wayforge_flows.stages.generate import Generate
from wayforge_flows.stages.validate import Validate

EXACT = PointNoise(angle=0, stretch=0, outliers=0)
CLEAN = Noise(goal=0, slow_prior=EXACT, fast_pixel=EXACT, no_history=0, no_pixel=0, mirror=False)


def samples(frames, noise):
    return Samples(frames, np.arange(len(frames)), SlowFastConfig(), noise, np.random.default_rng(0))


def test_the_number_of_workers_changes_no_byte(smoke, dataset, tmp_path):
    execute(Generate(smoke.model_copy(update={"workers": 1}), tmp_path))
    assert content(tmp_path / "dataset") == content(dataset)


def test_frames_and_episodes_are_numbered_across_files_and_statistics_are_exact(dataset):
    info, stats = (json.loads((dataset / f"meta/{name}.json").read_text()) for name in ("info", "stats"))
    table, episodes = pq.read_table(dataset / "data"), pq.read_table(dataset / "meta/episodes").to_pandas()
    assert table["index"].to_pylist() == list(range(info["total_frames"]))
    assert table["episode_index"].to_pylist() == np.repeat(episodes.episode_index, episodes.length).tolist()
    assert set(table.column_names) == set(info["features"])
    np.testing.assert_allclose(
        stats["observation.goal"]["q90"], np.quantile(table["observation.goal"].to_pylist(), 0.9, axis=0), rtol=1e-5
    )


def test_statistics_of_many_files_match_those_of_all_their_rows():
    values = np.random.default_rng(0).gamma(2, 3, (90_000, 2)).astype(np.float32) + np.arange(90_000)[:, None] // 30_000
    feature = {"dtype": "float32", "shape": [2]}
    gathered = Statistics(feature, len(values))
    for part in np.split(values, [1, 2, 50_000]):
        gathered.add(pa.chunked_array([schema.to_arrow(part, feature)]))
    found = gathered.as_json()
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(found[name], getattr(np, name)(values, 0), rtol=1e-6)
    np.testing.assert_allclose(found["q90"], np.quantile(values, 0.9, axis=0), rtol=0.02)
    assert found["count"] == [90_000]


def test_an_epoch_visits_each_frame_once_and_any_position_can_be_resumed(dataset, monkeypatch):
    monkeypatch.setattr(reader, "_WINDOW_BYTES", 4 * 2**20)
    total = sum(file["frames"] for file in schema.Description.read(dataset).files if file["split"] == "train")

    def read(stream, position):
        frames, rows = stream.take(position, 1)
        return int(frames["index"][rows[0]])

    stream = Stream(dataset, 0)
    order = [read(stream, position) for position in range(total)]
    assert sorted(order) == list(range(total)) != order
    assert read(Stream(dataset, 0), total - 5) == order[-5]


def test_a_stale_pixel_is_carried_to_the_same_spot_on_the_floor(dataset):
    frames = Frames(dataset, [0])
    given = samples(frames, CLEAN).fast(with_reference=False)[0]
    source = np.array(
        [
            np.abs(frames["affordance.pixel"][max(row - 2, 0) : row + 1] - pixel).sum(1).argmin() + max(row - 2, 0)
            for row, pixel in enumerate(given.pixel)
        ]
    )
    truth = to_world(frames["world.pose"][source], frames.rig.ground_points(given.pixel))
    assert set(np.arange(len(frames)) - source) == {0, 1, 2}
    assert np.quantile(np.linalg.norm(to_world(frames["world.pose"], given.point) - truth, axis=1), 0.98) < 0.06


def test_a_mirrored_sample_is_mirrored_in_every_part(dataset):
    frames = Frames(dataset, [0])
    (plain, label), (mixed, mixed_label) = (
        samples(frames, CLEAN.model_copy(update={"mirror": on})).slow() for on in (False, True)
    )
    flipped = mixed.goal[:, 1] != plain.goal[:, 1]
    assert 0.4 < flipped.mean() < 0.6
    np.testing.assert_array_equal(mixed.images[flipped], plain.images[flipped][:, ::-1, :, ::-1])
    np.testing.assert_array_equal(mixed.history[flipped], plain.history[flipped][..., ::-1, :])
    for ours, theirs in (
        (mixed.prior, plain.prior),
        (mixed.trail, plain.trail),
        map(frames.rig.ground_points, (mixed_label.pixel, label.pixel)),
    ):
        np.testing.assert_allclose(ours[flipped], theirs[flipped] * [1, -1], atol=1e-4)
    action, ranges = samples(frames, CLEAN.model_copy(update={"mirror": True})).fast(with_reference=False)[1].values()
    np.testing.assert_array_equal(action[flipped], frames["action"][flipped] * [1, -1, -1, 1, 1])
    np.testing.assert_array_equal(ranges[flipped], frames["world.ranges"][flipped][:, ::-1, ::-1])


def test_half_the_slow_samples_have_no_history(dataset):
    assert np.isnan(samples(Frames(dataset, [0, 1, 2]), Noise()).slow()[0].prior[:, 0]).mean() == pytest.approx(
        0.5, abs=0.06
    )


def test_goal_drift_is_mostly_sideways_and_never_past_thirty_degrees():
    moved = drift_goals(np.tile([20.0, 0], (2000, 1)), 0.5, np.random.default_rng(0))
    assert np.abs(np.arctan2(moved[:, 1], moved[:, 0])).max() <= np.pi / 6
    assert moved[:, 1].std() > 3 * moved[:, 0].std() > 0


def spoil(dataset, number, column, row, value):
    """Replace one cell, and return its episode."""
    path = schema.data_file(dataset, number)
    table = pq.read_table(path)
    values = table[column].to_pylist()
    values[row] = value
    spoilt = pa.array(values, table.field(column).type)
    pq.write_table(table.set_column(table.column_names.index(column), column, spoilt), path)
    return table["episode_index"][row].as_py()


def test_validation_names_the_episode_of_each_fault_and_keeps_training_from_starting(dataset, tmp_path, cli):
    copy = shutil.copytree(dataset, tmp_path / "dataset")
    black = {"bytes": simplejpeg.encode_jpeg(np.zeros((64, 96, 3), np.uint8)), "path": None}
    open_view = int(np.median(Frames(copy, [1])["world.ranges"][:, 1], axis=1).argmax())
    faults = {
        "NaN": spoil(copy, 0, "observation.goal", 3, [float("nan"), 0]),
        "blank": spoil(copy, 1, "observation.images.front", open_view, black),
        "walkable ground": spoil(copy, 2, "affordance.pixel", 9, [1, 0.5, 0.01]),
        "speed limit": spoil(copy, 2, "action", 150, [[9, 0, 0, 1, 0]] * 5),
    }
    pq.write_table(pq.read_table(schema.data_file(copy, 3)).drop(["action"]), schema.data_file(copy, 3))
    lines = cli("train", "--preset", "smoke-point", "--workspace", tmp_path, status=2).stderr.splitlines()
    for fault, episode in faults.items():
        assert any(fault in line and line.endswith(f"episodes {episode}.") for line in lines), (fault, lines)
    assert any("episodes 24 to 31" in line and "column action" in line for line in lines)
    assert (tmp_path / "validation-failed/index.html").exists()
    assert not (tmp_path / "sft").exists()


def test_one_scene_under_two_names_is_a_leak(tmp_path):
    for name in ("first", "second"):
        save_scene(open_scene("office:4"), tmp_path / name)
    sets = [
        f"scenes.train={{generated: 0, imported: [{tmp_path}/first]}}",
        f"scenes.validation.imported=[{tmp_path}/second]",
    ]
    config = load_config("smoke-point", overrides=sets)[0]
    execute(Generate(config, tmp_path))
    with pytest.raises(InputError, match=r"two splits.*first in train \(episodes 0, 1.*second in validation"):
        execute(Validate(config, tmp_path))
