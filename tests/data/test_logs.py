"""Importing recordings. Other containers are written by `rosbags`, from poses and pictures that the tests know."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pandas as pd
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from wayforge.contracts.errors import InputError
from wayforge.contracts.policy import ActionChunk
from wayforge.data.logs.hindsight import legs
from wayforge.data.logs.importer import Importer
from wayforge.data.reader import Frames
from wayforge.data.schema import Description
from wayforge.evaluation.baselines import Straight
from wayforge.evaluation.open_loop import replay
from wayforge.robots import messages as ros
from wayforge.robots.lens import Lens
from wayforge.robots.odometry import OdometryNoise
from wayforge.robots.profile import Mounted, Profile, read_profile
from wayforge.tasks.site import Site
from wayforge_serving.runtime.recorder import image_message, info_message, odometry_message
from wayforge_serving.teleoperation import EPOCH, teleoperate

pytestmark = pytest.mark.filterwarnings("ignore:a recording does not give")
LENS = Lens(width=64, height=48, fx=40, fy=40, cx=31.5, cy=23.5)
ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)
ROS1.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", ros.TF))


def imported(paths, out, *choices, **options):
    told = Importer(*choices, **options).run(list(paths), out, lambda folder: None)
    return Frames(out, range(len(Description.read(out).files))), told


def errors_against_truth(name, scene, seconds, noise, folder):
    """Each frame's worst waypoint and its goal in metres, its pixel in pixels, and its picture in grey levels."""
    robot = read_profile(name)
    truth = teleoperate(robot, scene, seconds, folder / "drive.mcap", 0, noise)
    frames, _ = imported([folder / "drive.mcap"], folder / "dataset")
    ticks, places, yaws = np.arange(len(truth)) / 20, truth[:, :2] @ [1, 1j], np.unwrap(truth[:, 2])
    stamped, aimed = (frames["world.times"] - EPOCH).T
    taken = stamped.round(1)  # the camera fires on each tenth of a second
    ends = pd.Series(taken).groupby(frames["episode_index"]).transform("last").to_numpy()

    def ahead(times):
        return (np.interp(times, ticks, places) - np.interp(taken, ticks, places)) * np.exp(
            -1j * np.interp(taken, ticks, yaws)
        )

    waypoints = ahead(np.minimum(taken + np.arange(1, 6)[:, None] / 4, ends)).T
    (camera,), pixels = robot.rig.cameras, frames["affordance.pixel"]
    point, focal = ahead(aimed) - camera.forward, 48 / np.tan(camera.fov / 2)
    tilted = (point.real + 1j * camera.elevation) * np.exp(-1j * camera.pitch)
    expected = np.column_stack(
        [48 - focal * point.imag / tilted.real, 64 * camera.centre_row + focal * tilted.imag / tilted.real]
    )
    direct = Site(scene, robot.body).look(robot.rig, truth[np.rint(20 * taken).astype(int)])
    return {
        "waypoints": np.abs(frames["action"][..., :2] @ [1, 1j] - waypoints).max(1),
        "goal": np.abs(frames["observation.goal"] @ [1, 1j] - ahead(ends)),
        "pixel": np.linalg.norm(pixels[:, 1:] * (96, 64) - expected, axis=1)[pixels[:, 0] >= 0],
        "picture": np.abs(frames.images(np.arange(len(frames))) - 1.0 * direct).mean((1, 2, 3, 4)),
    }


def test_labels_from_a_distorted_camera_on_another_jittered_clock_match_the_truth(tmp_path):
    errors = errors_against_truth("quadruped", "home:2", 40, OdometryNoise().times(0), tmp_path)
    assert max(errors["waypoints"].max(), np.median(errors["goal"])) < 0.05 and errors["pixel"].max() < 2
    assert len(errors["pixel"]) > 30 and errors["picture"].mean() < 6


def pose_at(time):
    """Round a circle of 4 m at 0.8 m/s, with a rest from 10 to 14 s."""
    turned = 0.2 * (time - np.clip(time - 10, 0, 4))
    return np.array([4 * np.sin(turned), 4 - 4 * np.cos(turned), turned])


def transforms(stamp, *links):
    kinds, made = ROS2.types, []
    for parent, child, place, turn in links:
        header = replace(odometry_message(stamp, np.zeros(3)).header, frame_id=parent)
        parts = kinds["geometry_msgs/msg/Vector3"](*place), kinds["geometry_msgs/msg/Quaternion"](*turn.as_quat())
        made.append(
            kinds["geometry_msgs/msg/TransformStamped"](header, child, kinds["geometry_msgs/msg/Transform"](*parts))
        )
    return kinds[ros.TF](made)


def drive(seconds=24, pose=pose_at, start=EPOCH):
    """(topic, time, message) of a robot with a camera 0.5 m up, pitched down by 0.3 rad."""
    links = (
        ("base_footprint", "base_link", (0, 0, 0.1), Rotation.identity()),
        ("/base_link", "camera_link", (0.2, 0, 0.4), Rotation.from_euler("y", 0.3)),
        ("camera_link", "camera_optical", (0, 0, 0), Rotation.from_euler("xyz", (-np.pi / 2, 0, -np.pi / 2))),
    )
    yield "/tf_static", start, transforms(start, *links)
    yield "/camera/camera_info", start, info_message(start, "camera", LENS)
    rng = np.random.default_rng(0)
    for tick in range(20 * seconds):
        now = start + tick / 20
        yield "/odom", now, odometry_message(now, pose(tick / 20))
        if tick % 2 == 0:
            picture = cv2.resize(rng.integers(256, size=(6, 8, 3), dtype=np.uint8), (64, 48))
            yield "/camera/image_raw/compressed", now + 0.04, image_message(now, "camera", picture)


def write(path, messages, compression=None):
    if path.suffix == ".bag":
        writer, store = rosbag1.Writer(path), ROS1
        writer.chunk_threshold = 200_000
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        plugin = rosbag2.StoragePlugin.MCAP if "mcap" in path.name else rosbag2.StoragePlugin.SQLITE3
        writer, store = rosbag2.Writer(path, version=9, storage_plugin=plugin), ROS2
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for topic, time, message in messages:
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            data = ROS2.serialize_cdr(message, kind)
            writer.write(connections[topic], round(time * 1e9), ROS2.cdr_to_ros1(data, kind) if store is ROS1 else data)
    return path


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    return imported([write(folder / "drive.bag", drive())], folder / "dataset")


def test_the_robot_and_the_labels_come_from_the_bag_alone(plain):
    frames, (told,) = plain
    robot = read_profile(frames.folder / "robot.yaml")
    assert robot.rig == frames.rig and (robot.body.max_speed, robot.body.max_side_speed) == (0.8, 0)
    camera = robot.cameras[0]
    assert (camera.forward, camera.elevation, camera.pitch, camera.roll, camera.calibration) == (0.2, 0.5, 0.3, 0, LENS)
    turned = 0.05 * np.arange(1, 6)
    expected = np.column_stack([4 * np.sin(turned), 4 - 4 * np.cos(turned), np.sin(turned), np.cos(turned), 0 * turned])
    np.testing.assert_allclose(frames["action"][2], expected, atol=1e-4)
    last = np.flatnonzero(frames["frame_index"] == 0)[1] - 1
    assert frames["world.pose"][last] == pytest.approx(pose_at(10)) and frames["action"][last, :, 4].all()
    assert (told.dropped["standing still"], told.jumps, told.delays) == (3.5, 0, {"front": None})
    # A chord of this circle strays by the robot's radius, 0.25 m, where it spans 2.84 m of the arc.
    np.testing.assert_allclose(
        frames.rig.ground_points(frames["affordance.pixel"][2:3])[0], pose_at(2.8 / 0.8)[:2], atol=0.01
    )


@pytest.mark.parametrize(
    ("name", "compression"),
    [
        ("a.bag", "BZ2"),
        ("a.bag", "LZ4"),
        ("sqlite", None),
        ("sqlite", "FILE"),
        ("mcap", "MESSAGE"),
        ("mcap", "STORAGE"),
    ],
)
def test_every_container_gives_the_same_dataset(name, compression, plain, tmp_path):
    frames, (told,) = imported([write(tmp_path / name, drive(), compression)], tmp_path / "dataset")
    assert told.fingerprint == plain[1][0].fingerprint and (frames["action"] == plain[0]["action"]).all()
    assert (frames.images(np.arange(9)) == plain[0].images(np.arange(9))).all()


def as_tf(topic, time, message):
    if topic != "/odom":
        return topic, time, message
    x, y, z, w, *vector = ros.placement_of(message.pose.pose)
    return "/tf", time, transforms(time, ("odom", "base_footprint", (x, y, z), Rotation.from_quat([*vector, w])))


def as_raw(topic, time, message):
    if "image" not in topic:
        return topic, time, message
    padded = np.pad(ros.image_of(message)[..., ::-1].reshape(48, -1), ((0, 0), (0, 8)))
    return "/camera/image_raw", time, ROS2.types[ros.IMAGE](message.header, 48, 64, "bgr8", 0, 200, padded.ravel())


@pytest.mark.parametrize(
    "change",
    [
        lambda messages: (as_tf(*own) for own in messages),
        lambda messages: (as_raw(*own) for own in messages),
        lambda messages: sorted(messages, key=lambda own: own[0]),
        lambda messages: ((topic, 9e8 + time / 2, message) for topic, time, message in messages),
    ],
    ids=["odometry in TF", "raw images", "topic by topic", "simulated time"],
)
def test_other_ways_to_record_one_drive_give_its_labels(change, plain, tmp_path):
    frames, _ = imported([write(tmp_path / "a.bag", change(drive()))], tmp_path / "dataset")
    np.testing.assert_allclose(frames["action"][:30], plain[0]["action"][:30], atol=1e-4)
    assert (frames.images(np.arange(30)) == plain[0].images(np.arange(30))).all()


@pytest.mark.parametrize("encoding", ["rgba8", "bgra8", "mono8", "yuv422", "yuv422_yuy2", "bayer_rggb8", "bayer_gbrg8"])
def test_raw_encodings_keep_their_colour(encoding):
    pattern = {
        "rgba8": [[200, 100, 50, 255]],
        "bgra8": [[50, 100, 200, 255]],
        "mono8": [[90]],
        "yuv422": [[91, 123, 175, 123]],
        "yuv422_yuy2": [[123, 91, 123, 175]],
        "bayer_rggb8": [[200, 100], [100, 50]],
        "bayer_gbrg8": [[100, 50], [200, 100]],
    }[encoding]
    width = 8 * {"r": 1, "m": 1, "y": 2}.get(encoding[0], 1 if "bgra" in encoding else 2)
    data = np.tile(np.uint8(pattern), (8 // len(pattern), 8)).ravel()
    image = ros.image_of(SimpleNamespace(data=data, encoding=encoding, height=8, width=width))
    np.testing.assert_allclose(image[4, 4], (90, 90, 90) if encoding == "mono8" else (200, 100, 50), atol=2)


@pytest.mark.parametrize(("name", "compression"), [("a.bag", None), ("a.bag", "LZ4"), ("sqlite", None), ("mcap", None)])
def test_a_bag_that_was_cut_short_gives_up_what_it_holds(name, compression, plain, tmp_path):
    path = write(tmp_path / name, drive(), compression)
    file = path if path.is_file() else next(path.glob(f"{name}*"))
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 7 // 10])
    with pytest.warns(UserWarning, match="cut short"):
        frames, _ = imported([path], tmp_path / "dataset")
    assert 22 < len(frames) < len(plain[0]) and (frames["action"][:21] == plain[0]["action"][:21]).all()


def test_no_label_spans_a_jump_a_silence_or_a_frozen_camera(tmp_path):
    def faulty():
        for topic, time, message in drive(
            60,
            lambda time: pose_at(time + 14) + (time > 10) * np.array([0, 0.4, 0]) + (time > 20) * np.array([0, 0, 0.5]),
        ):
            if "image" in topic and time > EPOCH + 41:
                message = image_message(time, "camera", np.zeros((48, 64, 3), np.uint8))
            if not (topic == "/odom" and 38 < time - EPOCH < 42):
                yield topic, time, message

    frames, (told,) = imported([write(tmp_path / "a.bag", faulty())], tmp_path / "dataset")
    assert told.jumps == 2 and told.dropped["frozen or blank"] > 17 and told.dropped["without odometry"] >= 3.5
    assert told.kept + sum(told.dropped.values()) == pytest.approx(60, abs=1)
    steps = np.abs(np.diff(frames["action"][..., :2] @ [1, 1j], prepend=0))
    assert steps.max() < 0.201 and np.abs(frames["action"][..., 2]).max() < 0.25


def test_a_leg_never_leads_away_and_back():
    there = np.column_stack([np.arange(0, 4.1, 0.4), np.zeros(11)])
    found = [rows for rows, _ in legs(np.vstack([there, there[-2::-1] + np.array([0, 0.1])]), np.random.default_rng(0))]
    assert found == [slice(0, 11), slice(11, 21)]


@pytest.mark.parametrize(
    ("without", "message"),
    [
        ("/odom", r"no odometry.*\n.*camera_info"),
        ("/camera/image_raw/compressed", r"no camera(.*\n)+.*/odom  nav_msgs/msg/Odometry  \(40\)"),
        ("/camera/camera_info", "no /camera/camera_info.*calibration"),
        ("/tf_static", "TF does not link"),
    ],
)
def test_what_is_missing_is_named_and_nothing_is_left(without, message, tmp_path):
    with pytest.raises(InputError, match=message):
        imported([write(tmp_path / "a.bag", (own for own in drive(2) if own[0] != without))], tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["a.bag"]


def test_the_command_lists_topics_splits_by_recording_and_replaces_nothing(tmp_path, cli):
    def two_cameras(start):
        for topic, time, message in drive(8, start=start):
            yield from ((own, time, message) for own in {topic, topic.replace("camera/", "rear/")})

    (tmp_path / "logs é").mkdir()
    for number in (2, 9, 10):
        write(tmp_path / f"logs é/{number}.bag", two_cameras(EPOCH + 100 * number))
    command = "data", "import", tmp_path / "logs é", "--out", tmp_path / "out"
    assert "/rear/image_raw/compressed  sensor_msgs" in cli(*command, status=2).stderr
    told = json.loads(cli(*command, "--camera", "rear/image_raw", "--json").stdout)["recordings"]
    assert [(Path(own["name"]).stem, own["split"]) for own in told] == [
        ("2", "train"),
        ("9", "validation"),
        ("10", "test"),
    ]
    assert (tmp_path / "out/preview.jpg").exists() and "replaces nothing" in cli(*command, status=2).stderr
    with pytest.raises(InputError, match="same recording"):
        imported([tmp_path / "logs é/2.bag"] * 2, tmp_path / "twice", None, ["/rear/image_raw"])


def test_open_loop_error_is_the_distance_from_where_the_robot_went(tmp_path):
    class Still(Straight):
        def act(self, observations, states):
            return [ActionChunk(seen.time, seen.odometry, np.zeros((1, 3)), np.zeros(1, bool)) for seen in observations]

    bag = write(tmp_path / "a.bag", drive(5, lambda time: np.array([time, 0, 0])))
    imported([bag], tmp_path / "out", split="test")
    score, left = replay(Still(), [tmp_path / "out"], "test"), np.arange(10) / 2
    assert score["waypoint_error"] == pytest.approx(np.minimum(left[:, None], np.arange(1, 6) / 4).mean(), abs=1e-4)
    with pytest.raises(InputError, match="no validation recordings"):
        replay(Still(), [tmp_path / "out"], "validation")


@pytest.mark.parametrize("version", [2, 3])
def test_a_lerobot_dataset_of_videos_and_velocities_imports(version, tmp_path):
    key, root, names = "observation.images.front", tmp_path / "kiwi", ["arm.pos", "x.vel", "y.vel", "theta.vel"]
    features = {
        key: {"dtype": "video", "shape": [48, 64, 3]},
        "observation.state": {"dtype": "float32", "names": names},
    }
    place = "{episode_index}" if version == 2 else "{file_index}"
    (root / "meta/episodes").mkdir(parents=True)
    info = {"fps": 10, "features": features, "data_path": f"{place}.parquet", "video_path": f"{place}.mp4"}
    (root / "meta/info.json").write_text(json.dumps(info))
    for file, episodes in enumerate([[0], [1]] if version == 2 else [[0, 1]]):
        rows = [(episode, tick / 10, [9, 0.8, 0, np.degrees(0.2)]) for episode in episodes for tick in range(60)]
        pd.DataFrame(rows, columns=["episode_index", "timestamp", "observation.state"]).to_parquet(
            root / f"{file}.parquet"
        )
        with av.open(root / f"{file}.mp4", "w") as video:
            stream = video.add_stream("mpeg4", 10, width=64, height=48)
            for episode, time, _ in rows:
                video.mux(
                    stream.encode(
                        av.VideoFrame.from_ndarray(
                            np.full((48, 64, 3), 20 + 100 * episode + round(20 * time), np.uint8)
                        )
                    )
                )
            video.mux(stream.encode())
    if version == 2:
        (root / "meta/episodes.jsonl").write_text('{"episode_index": 0}\n{"episode_index": 1}\n')
    else:
        listed = {
            "episode_index": [0, 1],
            "data/file_index": 0,
            f"videos/{key}/file_index": 0,
            f"videos/{key}/from_timestamp": [0, 6.0],
        }
        pd.DataFrame(listed).to_parquet(root / "meta/episodes/0.parquet")
    with pytest.raises(InputError, match="no calibration"):
        imported([root], tmp_path / "out")
    frames, told = imported(
        [root], tmp_path / "out", Profile(cameras=[Mounted(name="front", elevation=0.3, calibration=LENS)])
    )
    assert [own.split for own in told] == ["train", "test"]
    np.testing.assert_allclose(frames["action"][13, -1, :2], pose_at(1.25)[:2], atol=0.002)
    shades = 20 + 100 * frames["scene_index"] + 20 * frames["world.times"][:, 0]
    np.testing.assert_allclose(frames.images(np.arange(len(frames))).mean((1, 2, 3, 4)), shades, atol=3.5)


@pytest.mark.slow
def test_a_long_log_needs_no_more_memory_than_a_short_one(tmp_path):
    peaks = []
    for seconds in (900, 9000):
        log = write(tmp_path / f"mcap-{seconds}", drive(seconds))
        code = "from wayforge_flows.cli import app; app(standalone_mode=False); print(open('/proc/self/status').read())"
        command = [sys.executable, "-c", code, "data", "import", log, "--out", tmp_path / str(seconds)]
        status = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        peaks.append(int(status.split("VmHWM:")[1].split()[0]))
    assert peaks[1] < 1.1 * peaks[0]
