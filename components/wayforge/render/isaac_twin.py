"""The digital twin: a script for Isaac Sim's own Python, which teleports cameras and takes their pictures.

It is written against Isaac Sim 5.1 and has never run under it. It imports nothing of Wayforge.

Its arguments are two pipes and a folder of stages. A request is a line of JSON. The reply is, camera by camera, raw
colour (uint8 [H, W, 3]) and then, if `geometry` is asked for, depth (float32 [H, W]) and instance ids (int32 [H, W]).
When the request pipe closes, however its owner ended, the script removes the folder and exits.
"""

import json
import os
import queue
import re
import shutil
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

_LAUNCH = {
    "headless": True,
    "renderer": "RaytracedLighting",
    "anti_aliasing": 0,  # the owner supersamples; temporal filters would smear one teleport into the next
    "multi_gpu": False,
    "disable_viewport_updates": True,
    "enable_crashreporter": False,
    "extra_args": [
        "--/telemetry/enableAnonymousData=false",
        "--/telemetry/enableAnonymousAppName=false",
        "--/structuredLog/enable=false",
    ],
}
_SUBFRAMES = 8  # drawn for each picture, so that the lighting settles after a teleport
_OBJECT = re.compile(r"/Objects/\w+_(\d+)(?:/|$)")


class Eye:
    """A centred pinhole camera of one size, with its render product and annotators."""

    def __init__(self, stage: Any, path: str, size: tuple[int, int]) -> None:
        import omni.replicator.core as rep
        from pxr import UsdGeom

        self._size, self._camera = size, UsdGeom.Camera.Define(stage, path)
        self._transform = self._camera.AddTransformOp()
        self.product = rep.create.render_product(path, size)
        self._colour = rep.AnnotatorRegistry.get_annotator("rgb")
        self._depth = rep.AnnotatorRegistry.get_annotator("distance_to_image_plane")
        self._ids = rep.AnnotatorRegistry.get_annotator("instance_id_segmentation", init_params={"colorize": False})
        for annotator in (self._colour, self._depth, self._ids):
            annotator.attach(self.product)

    def teleport(self, matrix: list[list[float]], focal: float, aperture: float, clipping: list[float]) -> None:
        """`focal` is in pixels."""
        from pxr import Gf

        width, height = self._size
        self._transform.Set(Gf.Matrix4d(matrix))
        self._camera.GetFocalLengthAttr().Set(aperture * focal / width)
        self._camera.GetHorizontalApertureAttr().Set(aperture)
        self._camera.GetVerticalApertureAttr().Set(aperture * height / width)
        self._camera.GetClippingRangeAttr().Set(Gf.Vec2f(*clipping))

    def colour(self) -> np.ndarray:
        return self._image(self._colour.get_data())[..., :3].astype(np.uint8)

    def depth(self) -> np.ndarray:
        metres = self._image(self._depth.get_data())[..., 0]
        return np.where(np.isfinite(metres), metres, 0).astype(np.float32)

    def instance(self) -> np.ndarray:
        found = self._ids.get_data()
        ids = self._image(found["data"])[..., 0]
        paths = {int(key): str(path) for key, path in found["info"]["idToLabels"].items()}
        seen, where = np.unique(ids, return_inverse=True)
        matches = [_OBJECT.search(paths.get(int(key), "")) for key in seen]
        return np.array([int(match[1]) if match else -1 for match in matches], np.int32)[where].reshape(ids.shape)

    def _image(self, data: np.ndarray) -> np.ndarray:
        width, height = self._size
        if data.shape[:2] != (height, width):
            raise RuntimeError(f"an annotator gave an image of shape {data.shape}, and not {height} by {width}")
        return data.reshape(height, width, -1)


class Twin:
    """One stage that refers to every scene in use and shows one, since a batch of episodes takes them in turn."""

    def __init__(self) -> None:
        from isaacsim import SimulationApp

        self._app = SimulationApp(_LAUNCH)  # no other module of Isaac's can be imported before this
        import omni.replicator.core as rep
        import omni.usd
        from pxr import UsdGeom

        rep.orchestrator.set_capture_on_play(False)
        self._stage = omni.usd.get_context().get_stage()
        UsdGeom.SetStageUpAxis(self._stage, UsdGeom.Tokens.z)
        UsdGeom.SetStageMetersPerUnit(self._stage, 1.0)
        self._scenes: dict[Path, Any] = {}
        self._eyes: dict[tuple[int, int], list[Eye]] = {}

    def photograph(self, request: dict) -> Iterator[np.ndarray]:
        import carb.settings
        import omni.replicator.core as rep

        file, (width, height), cameras = Path(request["stage"]), request["size"], request["cameras"]
        fresh = file not in self._scenes or len(self._eyes.get((width, height), ())) < len(cameras)
        self._show(file)
        carb.settings.get_settings().set("/rtx/sceneDb/ambientLightIntensity", float(request["ambient"]))
        eyes = self._open_eyes(width, height, len(cameras))
        for eye, camera in zip(eyes, cameras, strict=True):
            eye.teleport(**camera)
        # The first frames of a new scene or render product can lack textures, or be empty.
        for _ in range(3 if fresh else 1):
            rep.orchestrator.step(rt_subframes=_SUBFRAMES, delta_time=0.0)
        for eye in eyes:
            yield eye.colour()
            if request["geometry"]:
                yield from (eye.depth(), eye.instance())

    def _show(self, file: Path) -> None:
        """Also unloads the scenes whose files the owner has removed."""
        from pxr import UsdGeom

        for gone in [known for known in self._scenes if not known.exists()]:
            self._stage.RemovePrim(self._scenes.pop(gone).GetPath())
        if file not in self._scenes:
            self._scenes[file] = UsdGeom.Xform.Define(self._stage, f"/{file.parent.name}")
            self._scenes[file].GetPrim().GetReferences().AddReference(str(file))
        for known, scene in self._scenes.items():
            scene.GetVisibilityAttr().Set(UsdGeom.Tokens.inherited if known == file else UsdGeom.Tokens.invisible)

    def _open_eyes(self, width: int, height: int, count: int) -> list[Eye]:
        """All others rest, or every step would draw them too."""
        own = self._eyes.setdefault((width, height), [])
        while len(own) < count:
            own.append(Eye(self._stage, f"/Eye_{width}_{height}_{len(own)}", (width, height)))
        for eyes in self._eyes.values():
            for eye in eyes:
                eye.product.hydra_texture.set_updates_enabled(eye in own[:count])
        return own[:count]


def _listen(pipe: int, requests: queue.SimpleQueue, folder: str) -> None:
    """On its own thread, to notice the owner's end while Isaac is still starting or drawing."""
    with os.fdopen(pipe, "rb") as lines:
        for line in lines:
            requests.put(line)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def _serve(request_pipe: int, reply_pipe: int, folder: str) -> None:
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    for pipe in (request_pipe, reply_pipe):
        os.set_inheritable(pipe, False)  # a helper of Isaac's that held one open would hide a crash
    threading.Thread(target=_listen, args=(request_pipe, requests, folder), daemon=True).start()
    twin, replies = Twin(), os.fdopen(reply_pipe, "wb", closefd=False)
    while True:
        replies.write(b"".join(image.tobytes() for image in twin.photograph(json.loads(requests.get()))))
        replies.flush()


if __name__ == "__main__":
    arguments, sys.argv = sys.argv[1:], sys.argv[:1]  # Isaac would read them as its own
    try:
        _serve(int(arguments[0]), int(arguments[1]), arguments[2])
    except BaseException:
        traceback.print_exc()
        os._exit(1)  # Isaac's threads would hold up an ordinary exit
