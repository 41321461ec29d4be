"""A simulated robot that the expert drives from goal to goal, recorded as a real one would be."""

from pathlib import Path

import cv2
import numpy as np

from wayforge.contracts.follower import Follower
from wayforge.contracts.frames import to_world
from wayforge.contracts.policy import ActionChunk
from wayforge.render.renderer import Views
from wayforge.robots.lens import Lens, real_axes
from wayforge.robots.odometry import OdometryNoise
from wayforge.robots.planar import TICK, PlanarRobot
from wayforge.robots.profile import Mounted, Profile
from wayforge.tasks.episodes import sample_episodes
from wayforge.tasks.expert import Expert
from wayforge.tasks.site import Site
from wayforge_serving.runtime.recorder import Recorder

EPOCH = 1.7e9  # s on the robot's clock at the start
_PAUSE, _PATIENCE = 1.5, 60  # s at each goal, and before one is given up
_JITTER, _TRANSPORT, _SKEW = 0.003, 0.06, 1e-4  # s on each stamp; s at least to the recorder; of the camera's clock


class _LensCamera:
    """Draws a wider pinhole view, and bends it."""

    def __init__(self, camera: Mounted, lens: Lens) -> None:
        self._camera = camera
        grid = np.dstack(np.meshgrid(np.arange(lens.width), np.arange(lens.height))).astype(float)
        undistort = cv2.fisheye.undistortPoints if lens.model == "equidistant" else cv2.undistortPoints
        rays = undistort(grid.reshape(-1, 1, 2), lens.matrix, np.array(lens.distortion))  # type: ignore[operator]
        reach = np.abs(rays).max((0, 1)).clip(max=2.2)
        self._focal = lens.width / 2 / reach[0]
        self._size = 2 * np.ceil(self._focal * reach).astype(int)
        self._map = (rays.reshape(grid.shape) * self._focal + self._size / 2 - 0.5).astype(np.float32)

    def look(self, site: Site, pose: np.ndarray) -> np.ndarray:
        own = self._camera
        eye = [*to_world(pose, np.array([own.forward, own.left])), own.elevation]
        axes, lens = real_axes(own.yaw + pose[2], own.pitch, own.roll), [self._focal, *self._size / 2]
        (wide,) = site.renderer.rgb(
            Views(np.array([eye]), axes[None], np.array([lens]), np.ones((1, 3)), *self._size.tolist())
        )
        return cv2.remap(wide, self._map, None, cv2.INTER_LINEAR)  # type: ignore[call-overload]


def with_lenses(robot: Profile) -> Profile:
    """A camera with no calibration gets a VGA fisheye that fills its view."""
    cameras = []
    for camera, view in zip(robot.cameras, robot.rig.cameras, strict=True):
        focal = 240 / (view.fov / 2)
        fisheye = Lens(
            width=640,
            height=480,
            fx=focal,
            fy=focal,
            cx=323,
            cy=236,
            model="equidistant",
            distortion=(0.04, -0.01, 0, 0),
        )
        cameras.append(camera.model_copy(update={"calibration": camera.calibration or fisheye}))
    return robot.model_copy(update={"cameras": tuple(cameras)})


def teleoperate(robot: Profile, scene: str, seconds: float, path: Path, seed: int, noise: OdometryNoise) -> np.ndarray:
    """Cameras run at 10 Hz on their own clock, and every stamp is jittered. Returns the true pose each `TICK`."""
    robot, site, rng = with_lenses(robot), Site(scene, robot.body), np.random.default_rng(seed)
    cameras = [_LensCamera(own, own.calibration) for own in robot.cameras if own.calibration]
    episodes = sample_episodes(site, range(12), seed)
    base = PlanarRobot(robot.body, site.grid, np.array(episodes[0].start), noise, seed)
    follower, expert, since, chunk, truth = Follower(robot.body), None, 0.0, None, []
    recorder, boot = Recorder(path, robot, EPOCH, patient=True), rng.uniform(100, 9000)
    for tick in range(round(seconds / TICK)):
        now = tick * TICK
        truth.append(base.pose)
        recorder.odometry(base.odometry, EPOCH + now + rng.normal(0, _JITTER), EPOCH + now + rng.exponential(0.004))
        for view, camera in enumerate(cameras if tick % 2 == 0 else ()):
            stamp = boot + now * (1 + _SKEW) + rng.normal(0, _JITTER)
            recorder.image(view, camera.look(site, base.pose), stamp, EPOCH + now + _TRANSPORT + rng.exponential(0.015))
        if tick % 5 == 0 and (expert or now - since >= _PAUSE):
            if not expert:
                expert, since = Expert(site, np.array(episodes[rng.integers(len(episodes))].goal)), now
            waypoints = expert.advise(base.pose)[0]
            chunk = ActionChunk(now, base.odometry, waypoints[:, :3], waypoints[:, 3] > 0)
            if chunk.arrive[0] or not waypoints.any() or now - since > _PATIENCE:
                expert, since, chunk = None, now, None
        base.drive(follower.command(chunk, base.odometry, now, now))
    recorder.close()
    return np.array(truth)
