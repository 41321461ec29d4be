from collections import Counter

import numpy as np
import pytest
from PIL import Image

from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.world.importers.scene_file import import_scene
from wayforge.world.sources import open_scene

pytest.importorskip("pxr")
FLOOR = 'def Plane "Floor" {\n double width = 20\n double length = 20\n}\n'


def stage(path, body, header='upAxis = "Z"\nmetersPerUnit = 1', floor=FLOOR):
    path.write_text(f"#usda 1.0\n(\n{header}\n)\n{floor}{body}".replace(";", "\n"))
    return path


def at(x, y, z):
    return f'double3 xformOp:translate = ({x}, {y}, {z}); uniform token[] xformOpOrder = ["xformOp:translate"];'


def area(triangles):
    return (
        np.linalg.norm(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]), axis=1).sum() / 2
    )


@pytest.mark.parametrize("suffix", [".usdc", ".usdz"])
def test_an_exported_scene_comes_back_with_its_shape_looks_and_names(tmp_path, suffix):
    from dataclasses import replace

    from wayforge.render.renderer import Renderer
    from wayforge.render.usd import export_usd
    from wayforge_flows.bench.render import sample_views

    scene = open_scene("home:1")
    export_usd(scene, tmp_path / f"a{suffix}")
    back = import_scene(tmp_path / f"a{suffix}", Body())
    assert Counter(item.name for item in back.objects) == Counter(item.name for item in scene.objects)
    assert [item.colour for item in back.objects] == [item.colour for item in scene.objects]
    assert back.rooms == scene.rooms
    views = sample_views(scene, 96, 64, 4)
    before, after = (Renderer(replace(own, lighting=scene.lighting)).render(views) for own in (scene, back))
    assert np.isclose(before.depth, after.depth, atol=0.02).mean() > 0.98
    assert np.abs(before.rgb.astype(int) - after.rgb).mean() < 2
    assert (before.instance == after.instance).mean() > 0.99


def test_units_the_up_axis_and_every_basic_solid_are_read(tmp_path):
    floor = 'def Plane "Floor" {; token axis = "Y"; double width = 2000; double length = 1000;};'
    body = f"""
    def Cube "Crate" {{; double size = 100; {at(200, 50, -300)} }}
    def Sphere "Ball" {{; double radius = 50; {at(0, 50, 0)} }}
    def Cylinder "Barrel" {{; double radius = 20; double height = 100; token axis = "X"; {at(0, 20, 200)} }}
    def Capsule "Bolster" {{; double radius = 20; double height = 100; {at(500, 20, 0)} }}
    def Cone "TrafficCone" {{; double radius = 30; double height = 80; token axis = "Y"; {at(-500, 40, 0)} }}
    """
    scene = import_scene(stage(tmp_path / "a.usda", body, 'upAxis = "Y"; metersPerUnit = 0.01', floor), Body())
    assert {item.name: pytest.approx(item.bounds, abs=0.01) for item in scene.objects} == {
        "crate": (1.5, 2.5, 2.5, 3.5),
        "ball": (-0.5, -0.5, 0.5, 0.5),
        "barrel": (-0.5, -2.2, 0.5, -1.8),
        "bolster": (4.8, -0.7, 5.2, 0.7),
        "traffic cone": (-5.3, -0.3, -4.7, 0.3),
    }
    np.testing.assert_allclose(scene.mesh.triangles[scene.mesh.instance < 0].max((0, 1)), (10, 5, 0), atol=1e-9)
    cone = scene.mesh.triangles[scene.mesh.instance == 4].reshape(-1, 3)
    np.testing.assert_allclose(cone[cone[:, 2] > 0.1], np.tile([-5, 0, 0.8], ((cone[:, 2] > 0.1).sum(), 1)), atol=1e-6)


def test_instances_are_objects_and_what_is_hidden_is_left_out(tmp_path):
    stage(tmp_path / "asset.usda", 'def Xform "A" {; def Cube "Seat" {; double size = 1;};};', 'defaultPrim = "A"', "")
    body = f"""
    def Xform "Sofa_01" (instanceable = true; references = @./asset.usda@) {{; {at(5, 5, 0.5)} }}
    def Xform "Hidden" {{; token visibility = "invisible"; def Cube "Bed" {{;}};}}
    def Cube "Desk" {{; uniform token purpose = "guide";}}
    def Cube "Table" {{; uniform token purpose = "proxy";}}
    def Cube "Bin" (active = false) {{;}}
    def PointInstancer "Many" {{; {at(0, -5, 0)}
        rel prototypes = [</Many/Shapes/Chair>]; int[] protoIndices = [0, 0, 0]; int64[] invisibleIds = [1]
        point3f[] positions = [(0, 0, 0), (2, 0, 0), (4, 0, 0)]; float3[] scales = [(1, 1, 1), (1, 1, 1), (2, 1, 1)]
        over "Shapes" {{; def Cube "Chair" {{; double size = 1; {at(0.5, 0, 0.5)} }};}}
    }}
    """
    scene = import_scene(stage(tmp_path / "a.usda", body), Body())
    assert [(item.name, item.bounds) for item in scene.objects] == [
        ("sofa", (4.5, 4.5, 5.5, 5.5)),
        ("chair", (0, -5.5, 1, -4.5)),
        ("chair", (4, -5.5, 6, -4.5)),
    ]


def test_a_storey_and_a_group_of_chairs_are_not_one_object(tmp_path):
    chairs = f'def Xform "Chairs" {{; def Cube "mesh_1" {{;}}; def Cube "mesh_2" {{; {at(5, 0, 0)} }};}}'
    body = f'def Xform "Floor_1" {{; def Cube "Treadmill" {{; {at(0, 5, 0)} }}; def Cube "Cube" {{;}}; {chairs};}}'
    scene = import_scene(stage(tmp_path / "a.usda", body), Body())
    assert [item.name for item in scene.objects] == ["treadmill", "chair", "chair"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_concave_polygon_keeps_its_notch_and_its_display_colour(tmp_path, order):
    ring = [(0, 0, 0), (9, 0, 0), (9, 9, 0), (6, 9, 0), (6, 3, 0), (3, 3, 0), (3, 9, 0), (0, 9, 0)][::order]
    floor = f"""def Mesh "Floor" {{; point3f[] points = {ring}; int[] faceVertexCounts = [8]
        int[] faceVertexIndices = {list(range(8))}; color3f[] primvars:displayColor = [(1, 0.2159, 0)];}};"""
    mesh = import_scene(stage(tmp_path / "a.usda", "", floor=floor), Body()).mesh
    assert area(mesh.triangles) == pytest.approx(81 - 18)
    assert mesh.colour.tolist() == [[255, 128, 0]] * 6


@pytest.mark.parametrize(("texture", "found"), [("./wood.png", 1), ("../secret.png", 0), ("./link.png", 0)])
def test_textures_come_from_the_stages_folder_and_nowhere_else(tmp_path, recwarn, texture, found):
    (tmp_path / "scene").mkdir()
    for picture in ("secret.png", "scene/wood.png"):
        Image.new("RGB", (4, 4), "red").save(tmp_path / picture)
    (tmp_path / "scene/link.png").symlink_to(tmp_path / "secret.png")
    body = f"""
    def Cube "Crate" (prepend apiSchemas = ["MaterialBindingAPI"]) {{; rel material:binding = </M>;}}
    def Material "M" {{; token outputs:surface.connect = </M/S.outputs:surface>
        def Shader "S" {{; uniform token info:id = "UsdPreviewSurface"; token outputs:surface
            color3f inputs:diffuseColor.connect = </M/T.outputs:rgb>;}}
        def Shader "T" {{; uniform token info:id = "UsdUVTexture"; asset inputs:file = @{texture}@
            float3 outputs:rgb;}}
    }}
    """
    scene = import_scene(stage(tmp_path / "scene/a.usda", body), Body())
    assert (len(scene.mesh.textures), scene.objects[0].colour) == (found, "red" * found)
    assert found or texture in str(recwarn[0].message)


@pytest.mark.parametrize(
    ("body", "header", "message"),
    [
        ('def "A" (references = @../other.usda@</Floor>) {;}', "", "other.usda, which is not in its folder"),
        ('def "A" (payload = @./inner.usda@</Floor>) {;}', "", "other.usda, which is not in its folder"),
        ('def "A" (references = @./gone.usda@) {;}', "", "gone.usda"),
        ("", "subLayers = [@../other.usda@]", "not in its folder"),
        ('def "A" (clips = {dictionary default = {asset[] assetPaths = [@../other.usda@]}}) {;}', "", "value clips"),
        ('def "A" (references = </Nowhere>) {;}', "", "cannot be composed"),
        ('def Mesh "A" {', "", "cannot be parsed"),
        ('def Mesh "A" {; point3f[] points = [(0, 0, 0)]; int[] faceVertexCounts = [3];}', "", "do not match"),
        ("", "metersPerUnit = 0.01", "--units"),
    ],
)
def test_a_stage_that_is_broken_or_reaches_outside_its_folder_is_refused(tmp_path, body, header, message):
    (tmp_path / "scene").mkdir()
    stage(tmp_path / "other.usda", "")
    stage(tmp_path / "scene/inner.usda", "", "subLayers = [@../other.usda@]")
    with pytest.raises(InputError, match=f"bad.usda.*{message}"):
        import_scene(stage(tmp_path / "scene/bad.usda", body, f'upAxis = "Z"; {header}'), Body())
