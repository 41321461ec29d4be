import math

import cv2
import numpy as np
import pytest

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.frames import to_world
from wayforge.contracts.robot import Body
from wayforge.robots.calibration import read_calibration
from wayforge.robots.lens import Lens
from wayforge.robots.profile import Mounted, read_profile
from wayforge.tasks.site import Ground, open_site
from wayforge_flows.config import load_config

LENS = Lens(width=640, height=480, fx=400, fy=410, cx=322, cy=231, distortion=(-0.28, 0.07, 0.002, -0.001, 0))
ROS = """image_width: 640
image_height: 480
camera_name: café
camera_matrix: {rows: 3, cols: 3, data: [400., 0., 322., 0., 410., 231., 0., 0., 1.]}
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.28, 7e-2, 0.002, -0.001, 0]
projection_matrix: {rows: 3, cols: 4, data: [350, 0, 320, 0, 0, 350, 240, 0, 0, 0, 1, 0]}
"""
ECHO = """height: 480
width: 640
d:
- -0.28
- 0.07
- 0.002
- -0.001
- 0.0
k: [400, 0, 322, 0, 410, 231, 0, 0, 1]
---
"""


@pytest.mark.parametrize("text", [ROS, "\ufeff" + ROS.replace("\n", "\r\n"), ECHO * 2])
def test_ros_calibrations_are_read(text, tmp_path):
    (tmp_path / "lens").write_bytes(text.encode())
    assert read_calibration(tmp_path / "lens") == LENS


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_what_opencv_writes_is_read(suffix, tmp_path):
    storage = cv2.FileStorage(str(path := tmp_path / f"lens.{suffix}"), cv2.FILE_STORAGE_WRITE)
    fields = {
        "image_width": 640,
        "image_height": 480,
        "camera_matrix": LENS.matrix,
        "distCoeffs": np.array([LENS.distortion]),
    }
    for name, value in fields.items():
        storage.write(name, value)
    storage.release()
    assert read_calibration(path) == LENS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ECHO.replace("- 0.0\nk", "k"), "two models"),
        (ECHO.replace("400", "0"), "never calibrated"),
        (ROS.replace("image_width", "w"), "no width"),
        (ROS.replace("plumb_bob", "omni"), "model"),
        ("", "no width"),
    ],
)
def test_a_calibration_in_doubt_is_refused(text, message, tmp_path):
    (tmp_path / "lens").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        read_calibration(tmp_path / "lens")


@pytest.mark.parametrize("seed", range(8))
def test_a_spot_on_the_floor_lands_where_the_rig_says_through_any_lens_and_mounting(seed):
    rng, fisheye = np.random.default_rng(seed), seed % 2
    lens = LENS.model_copy(update={"model": "equidistant", "distortion": (0.05, -0.02, 0, 0)}) if fisheye else LENS
    yaw, pitch, roll = rng.uniform((-3, 0.1, -0.1), (3, 0.5, 0.1)) + np.array([0, 0, np.pi * (seed == 2)])
    place = dict(zip(("forward", "left", "elevation"), rng.uniform((-0.2, -0.2, 0.4), (0.2, 0.2, 0.9)), strict=True))
    camera = Mounted(name="eye", yaw=yaw, pitch=pitch, roll=roll, calibration=lens, **place)
    rig = Rig((camera.view(96, 64),))
    aside, far = rng.uniform(-0.4, 0.4), rng.uniform(1.6, 3)
    spot = np.array([place["forward"], place["left"]]) + far * np.array([np.cos(yaw + aside), np.sin(yaw + aside)])

    ahead, right, down = far * math.cos(aside), -far * math.sin(aside), place["elevation"]
    depth, down = ahead * math.cos(pitch) + down * math.sin(pitch), down * math.cos(pitch) - ahead * math.sin(pitch)
    x, y = (
        (right * math.cos(roll) + down * math.sin(roll)) / depth,
        (down * math.cos(roll) - right * math.sin(roll)) / depth,
    )
    squared, angle = x * x + y * y, math.atan(math.hypot(x, y))
    if fisheye:
        x, y = np.array([x, y]) * angle * (1 + 0.05 * angle**2 - 0.02 * angle**4) / math.sqrt(squared)
    else:
        radial = 1 - 0.28 * squared + 0.07 * squared**2
        x, y = (
            x * radial + 0.004 * x * y - 0.001 * (squared + 2 * x * x),
            y * radial + 0.002 * (squared + 2 * y * y) - 0.002 * x * y,
        )
    rows, columns = np.mgrid[:480, :640]
    picture = 255 * np.exp(-((columns - 322 - 400 * x) ** 2 + (rows - 231 - 410 * y) ** 2) / 128)
    picture = np.dstack([picture] * 3).astype(np.uint8)

    for image in (picture, cv2.resize(picture, (320, 240), interpolation=cv2.INTER_AREA)):
        seen = camera.rectifier(rig)(image)[..., 0].astype(float)
        centre = [(seen.sum(axis) @ (np.arange(size) + 0.5)) / seen.sum() for axis, size in ((0, 96), (1, 64))]
        np.testing.assert_allclose(centre, rig.pixels_of(spot[None])[0, 1:] * (96, 64), atol=0.15)
    np.testing.assert_allclose(rig.ground_points(rig.pixels_of(spot[None]))[0], spot)
    with pytest.raises(InputError, match="calibrated at 640 x 480"):
        camera.rectifier(rig)(picture[:360])


def test_a_camera_off_the_axis_sees_what_one_on_it_sees_from_there():
    site, pose, offset = open_site("home:2", Body()), np.array([2.0, 2, 0.7]), np.array([0.15, -0.1])
    off, on = Rig((Camera("eye", forward=0.15, left=-0.1),)), Rig((Camera("eye"),))
    moved, pixels = np.array([*to_world(pose, offset), 0.7]), np.array([[0, 0.4, 0.8]])
    assert (site.look(off, pose[None]) == site.look(on, moved[None])).all() and off.mirror is None
    clearances = (
        Ground("home:2", Body()).pixel_clearance(rig, at[None], rig.mounts[None], pixels)
        for rig, at in ((off, pose), (on, moved))
    )
    assert next(clearances) == next(clearances) > 0


def test_a_view_that_the_lens_cannot_fill_is_refused():
    with pytest.raises(InputError, match="shows only"):
        Mounted(name="front", elevation=0.65, calibration=LENS).rectifier(Rig((Camera("front"),)))


def test_a_profile_sets_the_config_and_later_settings_still_hold(tmp_path):
    (tmp_path / "lens.yaml").write_text(ROS, "utf-8")
    cameras = "cameras: [{name: front, elevation: 0.5, calibration: lens.yaml, topic: /camera/image_rect}]"
    (tmp_path / "robot.yaml").write_text(f'body: {{footprint: "[[0.3, 0.4], [-0.1, 0.1]]", lag: 0.1}}\n{cameras}')
    config = load_config(overrides=[f"robot={tmp_path}/robot.yaml", "body.lag=0.3"])[0]
    assert (config.body.radius, config.body.lag) == (0.5, 0.3)
    assert config.rig.cameras[0].fov == pytest.approx(2 * math.atan(319.5 / 350), abs=0.03)
    assert all(load_config(overrides=[f"robot={name}"])[0].body.lag for name in ("quadruped", "wheeled", "g1"))
    assert load_config("humanoid", overrides=["robot=g1"])[0].humanoid.rig == load_config("humanoid")[0].humanoid.rig


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cameras: [{name: a, elevation: 0.5}]", "needs a `calibration` or a `fov`"),
        ("cameras: [{name: a, elevation: 0.5, fov: 90}]", "radians"),
        ("cameras: [{name: a, elevation: 0.5, fov: 1, forward: 0.4}]", "outside the robot"),
        ("body: {radiuss: 1}", "Unknown key body.radiuss"),
        ("body: {footprint: 3}", "corners"),
        ("format_version: 2", "format_version"),
        ("", "wrong"),
    ],
)
def test_a_wrong_profile_is_refused(text, message, tmp_path):
    (tmp_path / "robot.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_profile(tmp_path / "robot.yaml")
