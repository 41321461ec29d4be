import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pxr import Gf, Usd, UsdGeom, UsdLux, UsdPhysics, UsdSemantics, UsdShade, UsdValidation
from typer.testing import CliRunner

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.errors import InputError
from wayforge.render import usd
from wayforge.render.usd import export_usd
from wayforge.world.scene import Lighting, Mesh, Named, Scene
from wayforge.world.sources import open_scene
from wayforge_flows.cli import app

PICTURE = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (90, 90, 90)]], np.uint8)


def shards(names=("chair",), texture=0):
    """One triangle an object, each showing the top left of `PICTURE` at half its brightness."""
    count = len(names)
    triangles = np.eye(3) + np.arange(count)[:, None, None]
    colours = np.full((count, 3), 188, np.uint8)
    mesh = Mesh(triangles, np.full((count, 3, 2), 0.25), colours, np.full(count, texture), np.arange(count), [PICTURE])
    return Scene("shards", mesh, [Named(name, (0, 0, 1, 1)) for name in names])


def exported(scene, path, robot=None):
    export_usd(scene, path, robot)
    return Usd.Stage.Open(str(path))


def prims(stage, schema):
    return [schema(prim) for prim in stage.Traverse() if prim.IsA(schema)]


def labels(shape, taxonomy):
    return list(UsdSemantics.LabelsAPI(shape.GetPrim(), taxonomy).GetLabelsAttr().Get())


def world_triangles(shape):
    points = np.array(shape.GetPointsAttr().Get())[np.array(shape.GetFaceVertexIndicesAttr().Get())]
    matrix = np.array(shape.ComputeLocalToWorldTransform(Usd.TimeCode.Default()))
    return (points @ matrix[:3, :3] + matrix[3, :3]).reshape(-1, 3, 3)


def source_of(shader, name):
    return UsdShade.Shader(shader.GetInput(name).GetConnectedSources()[0][0].source)


def colour_source(prim):
    material, _ = UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial()
    return source_of(material.ComputeSurfaceSource()[0], "diffuseColor")


def complaints(stage):
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    return [error.GetMessage() for error in UsdValidation.ValidationContext(validators).Validate(stage)]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    path = tmp_path_factory.mktemp("home") / "home.usdc"
    result = CliRunner().invoke(app, ["scene", "export", "home:0", "--out", str(path), "--robot", "wheeled"])
    assert result.exit_code == 0, result.exception
    return open_scene("home:0"), Usd.Stage.Open(str(path))


def test_a_home_passes_usds_validators(home):
    _, stage = home
    assert complaints(stage) == []
    assert (UsdGeom.GetStageUpAxis(stage), UsdGeom.GetStageMetersPerUnit(stage)) == ("Z", 1)


def test_each_object_is_a_labelled_collider_with_its_own_triangles_and_textures(home):
    scene, stage = home
    *objects, building = prims(stage, UsdGeom.Mesh)
    shapes = [building, *objects]
    assert [labels(shape, "class") for shape in shapes] == [["building"], *([item.name] for item in scene.objects)]
    for instance, shape in enumerate(shapes, -1):
        own = scene.mesh.instance == instance
        np.testing.assert_allclose(world_triangles(shape), scene.mesh.triangles[own], atol=1e-5)
        assert shape.GetPrim().HasAPI(UsdPhysics.CollisionAPI)
        parts = {part.GetPrim(): list(part.GetIndicesAttr().Get()) for part in UsdGeom.Subset.GetAllGeomSubsets(shape)}
        for prim, faces in (parts or {shape.GetPrim(): slice(None)}).items():
            (texture,) = set(scene.mesh.texture[own][faces])
            with Image.open(colour_source(prim).GetInput("file").Get().resolvedPath) as picture:
                np.testing.assert_array_equal(picture, scene.mesh.textures[texture])


def test_rooms_lamps_and_the_profiles_camera_are_there(home):
    scene, stage = home
    rooms = stage.GetPrimAtPath("/World/Rooms").GetChildren()
    assert [labels(room, "room") for room in rooms] == [[room.name] for room in scene.rooms]
    lamps = [lamp.GetLocalTransformation().ExtractTranslation() for lamp in prims(stage, UsdLux.SphereLight)]
    np.testing.assert_allclose(np.array(lamps)[:, :2], np.array(scene.lighting.lamps)[:, :2])
    (camera,) = (camera.GetCamera() for camera in prims(stage, UsdGeom.Camera))
    assert camera.horizontalFieldOfView == pytest.approx(np.degrees(1.7), abs=1e-3)
    assert camera.frustum.position[2] == pytest.approx(0.9)
    assert scene.walkability(1.0).clearance(np.array([camera.frustum.position])[:, :2]) > 0.22


def test_usds_frusta_put_ground_points_on_the_pixels_that_the_rig_does(tmp_path):
    cameras = Camera("front", pitch=0.3, centre_row=0.21, forward=0.1), Camera("side", 2.0, fov=1.2, left=0.05)
    rig, (x, y, yaw) = Rig(cameras, 80, 50), (3.0, -2.0, 0.7)
    stage = exported(shards(), tmp_path / "scene.usda", (rig, np.array([x, y, yaw])))
    points = np.random.default_rng(0).uniform(-4, 4, (100, 2))
    pixels, robot = rig.pixels_of(points), Gf.Matrix4d(Gf.Rotation((0, 0, 1), np.degrees(yaw)), (x, y, 0))
    for view, camera in enumerate(prims(stage, UsdGeom.Camera)):
        frustum, seen = camera.GetCamera().frustum, pixels[:, 0] == view
        to_film = robot * frustum.ComputeViewMatrix() * frustum.ComputeProjectionMatrix()
        film = np.array([to_film.Transform(Gf.Vec3d(*point, 0)) for point in points[seen]])
        assert len(film) > 5
        np.testing.assert_allclose(film[:, :2] * [0.5, -0.5] + 0.5, pixels[seen, 1:], atol=1e-5)
    lens = stage.GetPrimAtPath("/World/Robot/front")
    given = [lens.GetAttribute(f"omni:lensdistortion:opencvPinhole:{key}").Get() for key in ("fx", "fy", "cx", "cy")]
    assert given == pytest.approx([40 / np.tan(0.96), 40 / np.tan(0.96), 40, 10.5])


def test_a_package_holds_its_texture_the_right_way_up_and_tinted_in_linear_light(tmp_path):
    path = tmp_path / "мой дом [1].usdz"
    stage = exported(shards(), path)
    assert complaints(stage) == [] and list(tmp_path.iterdir()) == [path]
    (shape,) = prims(stage, UsdGeom.Mesh)
    reader = colour_source(shape.GetPrim())
    s, t = UsdGeom.PrimvarsAPI(shape).GetPrimvar(source_of(reader, "st").GetInput("varname").Get()).Get()[0]
    with zipfile.ZipFile(path) as package:
        inner = reader.GetInput("file").Get().resolvedPath.rpartition("[")[2].rstrip("]")
        from_the_bottom = np.asarray(Image.open(io.BytesIO(package.read(inner))))[::-1]
    assert tuple(from_the_bottom[int(2 * t), int(2 * s)]) == (255, 0, 0)
    assert list(reader.GetInput("scale").Get()) == pytest.approx([0.5, 0.5, 0.5, 1], abs=0.005)


def test_an_untextured_face_has_its_colour(tmp_path):
    stage = exported(shards(texture=-1), tmp_path / "scene.usd")
    (shape,) = prims(stage, UsdGeom.Mesh)
    primvar = UsdGeom.PrimvarsAPI(shape).GetPrimvar(colour_source(shape.GetPrim()).GetInput("varname").Get())
    np.testing.assert_allclose(primvar.Get(), [[0.5] * 3], atol=0.005)
    assert complaints(stage) == []


def test_names_in_any_script_survive_as_labels(tmp_path):
    names = ["椅子", "椅子", "كرسي", "стол 2", "3-seat sofa/left.001", 'a "b"\n@c\\', "🪑"]
    stage = exported(shards([*names, "bad\x00\ud800"]), tmp_path / "scene.usda")
    found = [labels(shape, "class")[0] for shape in prims(stage, UsdGeom.Mesh)]
    assert found == [*names, "bad\ufffd\ufffd"]
    assert all(str(prim.GetPath()).isascii() for prim in stage.Traverse())


def test_a_scene_far_from_the_origin_keeps_its_shape_and_gets_lamps(tmp_path):
    near = shards()
    far = replace(near, mesh=replace(near.mesh, triangles=near.mesh.triangles * 0.37 + [5e5, 4e6, 0]))
    stage = exported(replace(far, lighting=Lighting()), tmp_path / "scene.usdc")
    np.testing.assert_allclose(world_triangles(*prims(stage, UsdGeom.Mesh)), far.mesh.triangles, rtol=0, atol=1e-6)
    (lamp,) = prims(stage, UsdLux.SphereLight)
    assert list(lamp.GetLocalTransformation().ExtractTranslation())[:2] == pytest.approx([5e5, 4e6], abs=0.37)


def test_a_file_is_replaced_only_on_request_and_only_by_a_whole_one(tmp_path, monkeypatch):
    path = tmp_path / "scene.usda"
    path.write_text("edited by hand")
    with pytest.raises(InputError, match="--overwrite"):
        export_usd(shards(), path)
    with pytest.raises(InputError, match=r"\.usdz"):
        export_usd(shards(), tmp_path / "scene.obj")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(usd, "_add_lights", lambda *_: 1 / 0)
        export_usd(shards(), path, overwrite=True)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "edited by hand"
    export_usd(shards(), path, overwrite=True)
    assert path.read_text().startswith("#usda")


def test_stages_in_one_folder_keep_their_own_textures(tmp_path):
    first, other = exported(shards(), tmp_path / "first.usda"), shards()
    export_usd(replace(other, mesh=replace(other.mesh, textures=[255 - PICTURE])), tmp_path / "second.usda")
    with Image.open(colour_source(prims(first, UsdGeom.Mesh)[0].GetPrim()).GetInput("file").Get().resolvedPath) as kept:
        np.testing.assert_array_equal(kept, PICTURE)
