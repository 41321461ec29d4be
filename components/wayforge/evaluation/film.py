"""A traverse episode as a video: the G1 from a camera that follows it, and what its own cameras see."""

import numpy as np
from PIL import Image
from scipy import ndimage

from wayforge.contracts.cameras import optical_axes
from wayforge.contracts.frames import bearing
from wayforge.evaluation.traversals import FILM_RATE
from wayforge.render.raycast import RayCaster
from wayforge.render.renderer import Renderer, Views
from wayforge.robots.g1.appearance import head_views, photograph
from wayforge.robots.g1.config import Humanoid
from wayforge.tasks.course import Course

WIDTH, HEIGHT = 400, 300
_DISTANCE, _AIM = 2.3, 0.62  # m from the robot, and above the floor
_SHINS, _SLOPE = 0.25, 0.3  # the camera sits on a clear line that rises at this slope from this height
_ANGLES = np.linspace(-np.pi, np.pi, 48, endpoint=False)


def film(course: Course, frames: np.ndarray, humanoid: Humanoid) -> list[Image.Image]:
    """A picture for each of the robot's frames [N, FRAME], which are at `FILM_RATE`."""
    renderer, rig, mjcf = Renderer(course.scene, 1), humanoid.rig, humanoid.mjcf
    eyes, aims = _follow(course, frames)
    towards = aims - eyes
    distances = np.linalg.norm(towards, axis=1)
    axes = optical_axes(np.column_stack([bearing(towards), -np.arcsin(towards[:, 2] / distances)]))
    focal = (2 * HEIGHT * distances / 1.9).clip(0.65 * HEIGHT)  # the robot keeps its size
    intrinsics = np.column_stack([focal, np.tile([WIDTH, HEIGHT], (len(frames), 1))])
    pictures, inset = [], (HEIGHT // len(rig.cameras) * rig.width // rig.height, HEIGHT // len(rig.cameras))
    for eye, turn, lens, frame in zip(eyes[:, None], axes[:, None], intrinsics[:, None], frames[:, None], strict=True):
        outside = photograph(mjcf, renderer, Views(eye, turn, lens, np.ones((1, 3)), 2 * WIDTH, 2 * HEIGHT), frame)[
            0, 0
        ]
        own = photograph(mjcf, renderer, head_views(mjcf, rig, frame, rig.mounts, np.ones_like(rig.mounts)), frame)[0]
        picture = Image.new("RGB", (WIDTH + 2 + inset[0], HEIGHT), "white")
        picture.paste(Image.fromarray(outside).reduce(2))
        for number, view in enumerate(own):
            picture.paste(Image.fromarray(view).resize(inset), (WIDTH + 2, number * inset[1]))
        pictures.append(picture)
    return pictures


def _follow(course: Course, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The camera's positions and aims [N, 3]: the steadiest way round the robot that keeps it in plain sight."""
    places = ndimage.gaussian_filter1d(frames[:, :2], 0.3 * FILM_RATE, axis=0, mode="nearest")
    aims = np.column_stack([places, np.full(len(frames), _AIM)])
    rays = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), np.full(len(_ANGLES), _SLOPE)])
    shins = aims + np.array([0, 0, _SHINS - _AIM])
    origins = shins.repeat(len(rays), 0)
    hits = RayCaster(course.scene.mesh).cast(origins, np.tile(rays, (len(aims), 1)))
    free = np.fmin(np.linalg.norm((hits - origins)[:, :2], axis=1) - 0.15, _DISTANCE).reshape(len(aims), -1)
    free = ndimage.minimum_filter(free, (3, 3), mode=("nearest", "wrap"))
    travel = (
        bearing(np.gradient(ndimage.gaussian_filter1d(places, FILM_RATE, axis=0), axis=0)) if len(aims) > 1 else [0]
    )
    costs = (_DISTANCE - free) ** 2 + 0.5 * np.abs(np.cos(_ANGLES - np.array(travel)[:, None]))  # a side view is best
    for frame in range(1, len(costs)):
        costs[frame] += np.min([np.roll(costs[frame - 1], turn) + 0.3 * abs(turn) for turn in (-1, 0, 1)], 0)
    chosen = [int(costs[-1].argmin())]
    for earlier in costs[-2::-1]:
        chosen.append(
            min(
                (chosen[-1] + turn for turn in (0, -1, 1)),
                key=lambda at: earlier[at % len(rays)] + 0.3 * abs(at - chosen[-1]),
            )
        )
    track = np.array(chosen[::-1])
    angles = ndimage.gaussian_filter1d(track * 2 * np.pi / len(rays) - np.pi, 2, mode="nearest")
    reach = ndimage.uniform_filter1d(
        ndimage.minimum_filter1d(free[np.arange(len(track)), track % len(rays)], 7), 7
    ).clip(0.3)
    return shins + reach[:, None] * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles + _SLOPE]), aims
