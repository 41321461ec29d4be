"""The Isaac Sim path, as in TANGO: physics stays in MuJoCo, and a twin of the scene is only asked for pictures.

Isaac ignores a camera's aperture offset. So it draws a larger, centred canvas, and each view is cut from that.
"""

import threading

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.render.isaac_process import IsaacProcess, isaac_python
from wayforge.render.renderer import Frames, Renderer, Views
from wayforge.render.usd_cameras import APERTURE, CLIPPING, camera_matrices
from wayforge.world.scene import Scene

_VIEWS_A_STEP = 6  # each holds a render product on the GPU
_SAMPLES = 3  # along a pixel's side; odd, so that one lies at its centre
_LARGEST_SUPERSAMPLED = 1024  # pixels a side

_turn = threading.Lock()
_processes: dict[str, IsaacProcess] = {}


def _ask(python: str, scene: Scene, request: dict, size: int) -> bytes:
    """All scenes share one Isaac, which takes minutes to start."""
    with _turn:
        if python not in _processes or not _processes[python].close.alive:
            _processes[python] = IsaacProcess(python)
        return _processes[python].ask(scene, request, size)


class IsaacRenderer(Renderer):
    """It has never run under Isaac Sim. `wayforge scene check-isaac` tells whether it works."""

    def __init__(self, scene: Scene) -> None:
        if scene.splats:
            raise InputError(f"scene {scene.name} has splats, which Isaac Sim is not sent. Set renderer=cpu or cuda.")
        self._scene, self._python = scene, isaac_python()

    def _draw(self, views: Views, with_depth: int) -> Frames:
        count, width, height = len(views.positions), views.width, views.height
        frames = Frames(
            np.empty((count, height, width, 3), np.uint8),
            np.empty((with_depth, height, width), np.float32),
            np.empty((with_depth, height, width), np.int32),
        )
        samples = _SAMPLES if max(width, height) <= _LARGEST_SUPERSAMPLED else 1
        centres = np.rint(samples * views.intrinsics[:, 1:]).astype(int)
        half = np.maximum(centres, samples * np.array([width, height]) - centres).max(0, initial=1)
        cameras = [
            {"matrix": matrix, "focal": samples * focal, "aperture": APERTURE, "clipping": CLIPPING}
            for matrix, focal in zip(camera_matrices(views).tolist(), views.intrinsics[:, 0].tolist(), strict=True)
        ]
        for first in range(0, count, _VIEWS_A_STEP):
            canvases = self._canvases(cameras[first : first + _VIEWS_A_STEP], (2 * half).tolist(), bool(with_depth))
            for view, canvas in enumerate(canvases, first):
                left, top = half - centres[view]
                window = np.s_[top : top + samples * height, left : left + samples * width]
                colour = canvas["rgb"][window].reshape(height, samples, width, samples, 3).mean((1, 3))
                frames.rgb[view] = np.rint(colour * views.gains[view]).clip(0, 255)
                if with_depth:
                    middles = np.s_[samples // 2 :: samples, samples // 2 :: samples]
                    frames.depth[view] = canvas["depth"][window][middles]
                    frames.instance[view] = canvas["instance"][window][middles]
        return frames

    def _canvases(self, cameras: list[dict], size: list[int], geometry: bool) -> np.ndarray:
        """A record for each camera, with the fields of `Frames`. `size` is width and height."""
        shape = (size[1], size[0])
        fields = [("rgb", np.uint8, (*shape, 3)), ("depth", np.float32, shape), ("instance", np.int32, shape)]
        record = np.dtype(fields if geometry else fields[:1])
        request = {"cameras": cameras, "size": size, "geometry": geometry, "ambient": self._scene.lighting.ambient}
        return np.frombuffer(_ask(self._python, self._scene, request, len(cameras) * record.itemsize), record)
