"""Stands in for the `isaacsim` package, and casts rays through the USD stage's own meshes and cameras.

It shares no code with Wayforge. As in Isaac, `omni` exists only once the app has started, aperture offsets and the
vertical aperture are ignored, a new render product's first frame is empty, and ids are arbitrary numbers.
Beside this file, it reads the name of a fault to commit from `fault`, and notes what it is asked in `journal`.
"""

import json
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from pxr import Usd, UsdGeom

HERE = Path(__file__).parent
stage, products = Usd.Stage.CreateInMemory(), []

if os.environ.get("OMNI_KIT_ACCEPT_EULA") != "YES":
    input("Do you accept the EULA? (Yes/No):")


def note(**entry):
    with (HERE / "journal").open("a") as journal:
        print(json.dumps({"pid": os.getpid(), **entry}), file=journal)


def visible_meshes():
    """Each one's path, world triangles [T, 3, 3] and linear colours [T, 3]."""
    for mesh in map(UsdGeom.Mesh, stage.Traverse()):
        if mesh and mesh.ComputeVisibility() != "invisible":
            matrix = np.array(mesh.ComputeLocalToWorldTransform(Usd.TimeCode.Default()))
            points = np.array(mesh.GetPointsAttr().Get()) @ matrix[:3, :3] + matrix[3, :3]
            triangles = points[np.array(mesh.GetFaceVertexIndicesAttr().Get())].reshape(-1, 3, 3)
            yield str(mesh.GetPath()), triangles, np.array(mesh.GetDisplayColorAttr().Get())


class Product:
    def __init__(self, camera, resolution):
        self.camera, self.resolution, self.enabled, self.steps = camera, resolution, True, 0
        self.hydra_texture = SimpleNamespace(set_updates_enabled=lambda enabled: setattr(self, "enabled", enabled))
        self.images = {"rgb": np.empty(0), "distance_to_image_plane": np.empty(0)}
        products.append(self)

    def draw(self, meshes, fault):
        self.steps += 1
        if self.steps == 1 or fault == "empty" or (fault == "stale" and self.images["rgb"].size):
            return
        (width, height), camera = self.resolution, UsdGeom.Camera.Get(stage, self.camera).GetCamera()
        y, x = np.mgrid[:height, :width].reshape(2, -1) + 0.5 + 3 * (fault == "shifted")
        pitch = camera.horizontalAperture / camera.focalLength / width
        own = np.column_stack([(x - width / 2) * pitch, (height / 2 - y) * pitch, -np.ones_like(x)])
        matrix, each = np.array(camera.transform), np.arange(len(x))
        rays = own @ matrix[:3, :3]
        depth, ids, rgba = np.full(len(x), np.inf), np.zeros(len(x), np.uint32), np.full((len(x), 4), 255, np.uint8)
        for number, (_, triangles, colours) in enumerate(meshes):
            a, b, c = (triangles - matrix[3, :3]).transpose(1, 0, 2)
            volume = np.einsum("ti,ti->t", a, np.cross(b, c))
            with np.errstate(all="ignore"):
                u, v, w = (rays @ np.cross(*edge).T / volume for edge in ((b, c), (c, a), (a, b)))
                reach = 1 / (u + v + w)
            inside = (u >= 0) & (v >= 0) & (w >= 0) & (reach >= camera.clippingRange.min)
            reach = np.where(inside & (reach <= camera.clippingRange.max), reach, np.inf)
            face = reach.argmin(1)
            nearer = reach[each, face] < depth
            depth[nearer], ids[nearer] = reach[each, face][nearer], 1000 - 7 * number
            rgba[nearer, :3] = np.rint(255 * colours[face[nearer]] ** (1 / 2.2))
        paths = [path for path, _, _ in meshes][:: -1 if fault == "mislabelled" else 1]
        self.images = {
            "rgb": rgba.reshape(height, width, 4) * (fault != "dark"),
            "distance_to_image_plane": (depth * (np.linalg.norm(own, axis=1) if fault == "radial" else 1))
            .reshape(height, width)
            .astype(np.float32),
            "instance_id_segmentation": {
                "data": ids.reshape(height, width),
                "info": {"idToLabels": {"0": "INVALID"} | {str(1000 - 7 * n): path for n, path in enumerate(paths)}},
            },
        }


class Annotator:
    def __init__(self, name, init_params=None):
        self.name = name

    def attach(self, product):
        self.product = product

    def get_data(self):
        return self.product.images[self.name]


def step(rt_subframes=-1, pause_timeline=True, delta_time=None):
    fault = (HERE / "fault").read_text()
    note(scenes=sum(prim.HasAuthoredReferences() for prim in stage.Traverse()))
    if fault == "crash":
        print("the GPU is lost")
        os._exit(9)
    if fault == "hang":
        time.sleep(60)
    meshes = list(visible_meshes())
    for product in products:
        if product.enabled:
            product.draw(meshes, fault)


class SimulationApp:
    def __init__(self, launch_config):
        print("Isaac writes freely to standard output")
        note(launch=launch_config, arguments=sys.argv[1:], path=sys.path)
        core = SimpleNamespace(
            create=SimpleNamespace(render_product=Product),
            AnnotatorRegistry=SimpleNamespace(get_annotator=Annotator),
            orchestrator=SimpleNamespace(step=step, set_capture_on_play=lambda value: None),
        )
        usd = SimpleNamespace(get_context=lambda: SimpleNamespace(get_stage=lambda: stage))
        settings = SimpleNamespace(get_settings=lambda: SimpleNamespace(set=lambda path, value: None))
        replicator = SimpleNamespace(core=core)
        sys.modules |= {
            "omni": SimpleNamespace(usd=usd, replicator=replicator),
            "omni.usd": usd,
            "omni.replicator": replicator,
            "omni.replicator.core": core,
            "carb": SimpleNamespace(settings=settings),
            "carb.settings": settings,
        }
