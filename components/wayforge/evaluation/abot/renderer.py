"""Wayforge's renderer in the place of the evaluator's splatting server."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from wayforge.contracts.frames import bearing
from wayforge.evaluation.abot.cameras import RIG
from wayforge.render.renderer import Renderer, rig_views
from wayforge.world.scene import load_scene


class SceneRenderer:
    """Draws the scenes of an exported folder, on `threads` cores (all by default)."""

    def __init__(self, folder: str | Path, threads: int | None = None) -> None:
        self._renderer = lru_cache(1)(lambda name: Renderer(load_scene(Path(folder, "scenes", name)), threads))

    def render_at_pose(
        self, pose: np.ndarray, scene_id: str, save_dir: str | None = None, image_id: int = 0
    ) -> list[Image.Image]:
        """The left, right and front views from a level [4, 4] pose, which is x forward and at the cameras' height."""
        mounts = RIG.mounts * [1, 1, 0] + [0, 0, pose[2, 3]]
        views = rig_views(RIG, np.array([[*pose[:2, 3], bearing(pose[:2, 0])]]), mounts)
        images = [Image.fromarray(view) for view in self._renderer(scene_id).rgb(views)]
        if save_dir:
            for name, image in zip(RIG.names, images, strict=True):
                image.save(Path(save_dir, f"{image_id}_{name}.jpg"))
        return images
