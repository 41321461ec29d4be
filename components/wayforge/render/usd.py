"""A scene as a USD stage: Z up, in metres, with a mesh an object, materials, labels, colliders, lights and cameras."""

import hashlib
import io
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
from PIL import Image
from pxr import Gf, Sdf, Usd, UsdGeom, UsdLux, UsdPhysics, UsdSemantics, UsdUtils, Vt

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.render.usd_cameras import add_cameras
from wayforge.render.usd_materials import Materials, linear
from wayforge.world.footprint import bounds
from wayforge.world.scene import Mesh, Scene

_SUFFIXES = (".usd", ".usda", ".usdc", ".usdz")
_LAMP_HEIGHT, _LAMP_RADIUS, _LAMP_SPACING = 2.3, 0.1, 4.5  # m
_MOST_LAMPS_A_SIDE = 32
_LAMP_INTENSITY, _SKY_INTENSITY = 150_000.0, 1000.0  # of a lamp of power 1, and of the dome


def check_destination(path: Path, overwrite: bool) -> None:
    if path.suffix not in _SUFFIXES or path.is_dir():
        raise InputError(f"{path} cannot hold a stage. Name a file that ends in one of {', '.join(_SUFFIXES)}.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or replace it with --overwrite.")


def export_usd(scene: Scene, path: Path, robot: tuple[Rig, np.ndarray] | None = None, overwrite: bool = False) -> None:
    """Write `path` atomically. `robot` is a rig and its pose (x, y, yaw).

    A .usdz holds its textures. Other formats keep them in `textures/` beside the file, named by their content, so that
    stages can share the folder and no export changes another's pictures.
    """
    check_destination(path, overwrite)
    if scene.splats:
        warnings.warn(f"{path} gets the collision geometry of {scene.name}, and not its splats", stacklevel=2)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".exporting-") as folder:
        scratch = Path(folder).resolve()
        textures = [_save_texture(picture, scratch) for picture in scene.mesh.textures]
        stage, written = _stage(scene, textures), scratch / f"scene{path.suffix}"
        if robot:
            add_cameras(stage, "/World/Robot", *robot)
        if path.suffix == ".usdz":
            layer = str(written.with_suffix(".usdc"))
            whole = stage.GetRootLayer().Export(layer) and UsdUtils.CreateNewUsdzPackage(layer, str(written))
        else:
            whole = stage.GetRootLayer().Export(str(written))
            for texture in set(textures):
                (path.parent / texture).parent.mkdir(exist_ok=True)
                (scratch / texture).replace(path.parent / texture)
        if not whole:
            raise InputError(f"USD could not write {path}. Check that its disk has room.")
        written.replace(path)


def _save_texture(picture: np.ndarray, folder: Path) -> str:
    """Its asset path, relative to a stage in `folder`."""
    encoded = io.BytesIO()
    Image.fromarray(picture).save(encoded, "png", compress_level=1)
    asset = f"./textures/{hashlib.sha256(encoded.getvalue()).hexdigest()[:16]}.png"
    (folder / asset).parent.mkdir(exist_ok=True)
    (folder / asset).write_bytes(encoded.getvalue())
    return asset


def _stage(scene: Scene, textures: list[str]) -> Usd.Stage:
    stage, mesh = Usd.Stage.CreateInMemory(), scene.mesh
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, UsdGeom.LinearUnits.meters)
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, "/World").GetPrim())
    for group in ("Objects", "Rooms", "Lights", "Looks"):
        UsdGeom.Scope.Define(stage, f"/World/{group}")

    materials, order = Materials(stage, "/World/Looks", textures), np.argsort(mesh.instance, kind="stable")
    instances, firsts = np.unique(mesh.instance[order], return_index=True)
    for instance, faces in zip(instances, np.split(order, firsts[1:]), strict=True):
        if instance < 0:
            _label(_add_mesh(stage, "/World/Building", mesh, faces, materials), "class", "building")
            continue
        item = scene.objects[instance]
        prim = _add_mesh(stage, f"/World/Objects/{_prim_name(item.name, instance)}", mesh, faces, materials)
        _label(prim, "class", item.name)
        _label(prim, "colour", item.colour)
    for number, room in enumerate(scene.rooms):
        prim = UsdGeom.Scope.Define(stage, f"/World/Rooms/{_prim_name(room.name, number)}").GetPrim()
        prim.CreateAttribute("wayforge:bounds", Sdf.ValueTypeNames.Double4).Set(Gf.Vec4d(*map(float, room.bounds)))
        _label(prim, "room", room.name)
    _add_lights(stage, scene)
    return stage


def _prim_name(name: str, number: int) -> str:
    """ASCII, which every version of USD reads. It ends in `number`, from which `isaac_twin` takes instance ids."""
    return "_".join([*(re.findall("[A-Za-z][A-Za-z0-9]*", name) or ["item"]), str(number)])


def _label(prim: Usd.Prim, taxonomy: str, label: str) -> None:
    if label:
        storable = re.sub("[\x00\ud800-\udfff]", "\ufffd", label)
        UsdSemantics.LabelsAPI.Apply(prim, taxonomy).CreateLabelsAttr([storable])


def _add_mesh(stage: Usd.Stage, path: str, mesh: Mesh, faces: np.ndarray, materials: Materials) -> Usd.Prim:
    """The triangles `faces` [F], as a static collider."""
    triangles, shape = mesh.triangles[faces], UsdGeom.Mesh.Define(stage, path)
    # Points are float32 and a translation is float64, so a scene far from the origin keeps its shape.
    centre = np.mean(bounds(triangles), axis=0)
    points, corners = np.unique((triangles - centre).reshape(-1, 3).astype(np.float32), axis=0, return_inverse=True)
    shape.AddTranslateOp().Set(Gf.Vec3d(*centre))
    shape.CreatePointsAttr(Vt.Vec3fArray.FromNumpy(points))
    shape.CreateExtentAttr(Vt.Vec3fArray.FromNumpy(np.array([points.min(0), points.max(0)])))
    shape.CreateFaceVertexCountsAttr(Vt.IntArray.FromNumpy(np.full(len(faces), 3, np.int32)))
    shape.CreateFaceVertexIndicesAttr(Vt.IntArray.FromNumpy(corners.ravel().astype(np.int32)))
    shape.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
    shape.CreateDoubleSidedAttr(not mesh.one_sided)

    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-18)
    shape.CreateNormalsAttr(Vt.Vec3fArray.FromNumpy(normals.repeat(3, axis=0).astype(np.float32)))
    shape.SetNormalsInterpolation(UsdGeom.Tokens.faceVarying)
    materials.paint(shape, mesh.uv[faces], mesh.texture[faces], mesh.colour[faces])

    UsdPhysics.CollisionAPI.Apply(shape.GetPrim())
    UsdPhysics.MeshCollisionAPI.Apply(shape.GetPrim()).CreateApproximationAttr(UsdPhysics.Tokens.none)
    return shape.GetPrim()


def _add_lights(stage: Usd.Stage, scene: Scene) -> None:
    sky = UsdLux.DomeLight.Define(stage, "/World/Lights/Sky")
    sky.CreateIntensityAttr(_SKY_INTENSITY)
    sky.CreateColorAttr(Gf.Vec3f(*linear(np.array(scene.lighting.sky))))
    for number, (x, y, power) in enumerate(scene.lighting.lamps or _lamp_grid(scene.mesh)):
        lamp = UsdLux.SphereLight.Define(stage, f"/World/Lights/Lamp_{number}")
        lamp.AddTranslateOp().Set(Gf.Vec3d(float(x), float(y), _LAMP_HEIGHT))
        lamp.CreateRadiusAttr(_LAMP_RADIUS)
        lamp.CreateIntensityAttr(float(power) * _LAMP_INTENSITY)


def _lamp_grid(mesh: Mesh) -> list[tuple[float, float, float]]:
    low, high = (corner[:2] for corner in bounds(mesh.triangles))
    counts = np.clip(np.rint((high - low) / _LAMP_SPACING), 1, _MOST_LAMPS_A_SIDE).astype(int)
    xs, ys = (np.linspace(low[axis], high[axis], 2 * counts[axis] + 1)[1::2] for axis in (0, 1))
    return [(x, y, 0.4) for x in xs for y in ys]
