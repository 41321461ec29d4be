import json
import re

import numpy as np
import pytest
import trimesh
from PIL import Image

from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.world.importers.scene_file import import_scene
from wayforge.world.scene import load_scene, save_scene

TO_Y_UP = trimesh.transformations.rotation_matrix(-np.pi / 2, [1, 0, 0])
PARTS = {
    "floor": ((0, 0, -0.2), (10, 6, 0)),
    "south": ((0, 0, 0), (10, 0.1, 2.5)),
    "north": ((0, 5.9, 0), (10, 6, 2.5)),
    "ceiling": ((0, 0, 2.5), (10, 6, 2.6)),
    "crate": ((2, 1, 0), (3, 2, 0.5)),
    "shelf": ((6, 3, 1.2), (8, 5, 1.3)),
    "rug": ((4, 1, 0), (5, 2, 0.02)),
}
TWO_STOREYS = PARTS | {
    f"upper {name}": np.add(PARTS[name], (0, 0, 2.8)) for name in ("floor", "south", "north", "ceiling")
}
PROBES = {(2.5, 1.5): False, (2.5, 4.5): True, (7, 4): True, (4.5, 1.5): True, (11, 3): False, (5, 0.05): False}


def room(path, transform=TO_Y_UP, without=(), flip=False, parts=PARTS, **options):
    scene = trimesh.Scene()
    for name, bounds in parts.items():
        if name not in without:
            part = trimesh.creation.box(bounds=bounds).apply_transform(transform)
            part.faces = part.faces[:, ::-1] if flip else part.faces
            scene.add_geometry(part, node_name=name, geom_name=name)
    scene.export(path, **options)
    return path


def walkable(scene, points, height=0.8):
    grid = scene.walkability(height)
    return [grid.sweeps_clear(point, point, 0.1) for point in np.array(list(points), float)]


@pytest.mark.parametrize(
    ("name", "transform", "options", "shift"),
    [
        ("a.glb", TO_Y_UP, {}, (0, 0)),
        ("a.gltf", TO_Y_UP, {}, (0, 0)),
        ("salle à manger.obj", TO_Y_UP, {}, (0, 0)),
        ("z up.obj", np.eye(4), {}, (0, 0)),
        ("z.glb", np.eye(4), {"up": "z"}, (0, 0)),
        ("cm.glb", np.diag([100, 100, 100, 1.0]) @ TO_Y_UP, {"units": "cm"}, (0, 0)),
        ("mm.obj", np.diag([1000, 1000, 1000, 1.0]), {"units": "mm"}, (0, 0)),
        ("far.obj", trimesh.transformations.translation_matrix([5e5, 4e6, 312]), {}, (5e5, 4e6)),
    ],
)
@pytest.mark.parametrize("flip", [False, True])
def test_the_same_room_gives_the_same_map_however_it_was_saved(tmp_path, name, transform, options, shift, flip):
    scene = import_scene(room(tmp_path / name, transform, flip=flip), Body(), **options)
    assert walkable(scene, np.add(list(PROBES), shift)) == list(PROBES.values())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{"without": ["ceiling"]}, {"extension_draco": True}])
def test_a_missing_ceiling_or_compression_changes_nothing(tmp_path, options):
    assert walkable(import_scene(room(tmp_path / "a.glb", **options), Body()), PROBES) == list(PROBES.values())


def test_of_two_storeys_the_lower_is_used_and_the_upper_offered(tmp_path):
    with pytest.warns(UserWarning, match="another storey") as notes:
        lower = import_scene(room(tmp_path / "a.glb", parts=TWO_STOREYS), Body())
    upper = import_scene(tmp_path / "a.glb", Body(), floor=float(re.search(r"--floor (\S+)", str(notes[0].message))[1]))
    assert walkable(lower, [(2.5, 1.5)]) + walkable(upper, [(2.5, 1.5)]) == [False, True]
    assert upper.from_file[2, 3] == pytest.approx(-2.8)


@pytest.mark.parametrize("transform", [np.eye(4), TO_Y_UP])
def test_a_corridor_narrower_than_it_is_tall_is_not_laid_on_its_side(tmp_path, transform):
    with pytest.raises(InputError, match="--up"):
        import_scene(room(tmp_path / "a.obj", transform @ np.diag([2, 0.25, 1, 1])), Body())


def edited_gltf(folder, edit):
    header = json.loads(room(folder / "a.gltf").read_text())
    edit(header)
    (folder / "a.gltf").write_text(json.dumps(header))
    return folder / "a.gltf"


def test_every_instance_of_a_gltf_node_is_an_obstacle_and_an_object(tmp_path):
    (tmp_path / "poses.bin").write_bytes(np.array([(0, 0, -3), (6, 0, 0)], "<f4").tobytes())

    def instance(header):
        view = {"buffer": len(header["buffers"]), "byteLength": 24}
        accessor = {"bufferView": len(header["bufferViews"]), "componentType": 5126, "type": "VEC3", "count": 2}
        crate = next(node for node in header["nodes"] if node["name"] == "crate")
        crate["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": len(header["accessors"])}}}
        for key, entry in {"buffers": {"uri": "poses.bin"}, "bufferViews": view, "accessors": accessor}.items():
            header[key].append(entry)

    scene = import_scene(edited_gltf(tmp_path, instance), Body())
    assert walkable(scene, [(2.5, 1.5), (2.5, 4.5), (8.5, 1.5)]) == [True, False, False]
    assert [item.name for item in scene.objects].count("crate") == 2


def test_glass_stops_the_robot_and_the_user_hears_that_it_is_drawn_opaque(tmp_path):
    def glaze(header):
        header["materials"] = [
            {"name": "Pane", "alphaMode": "BLEND", "pbrMetallicRoughness": {"baseColorFactor": [0] * 4}}
        ]
        for mesh in header["meshes"]:
            mesh["primitives"][0]["material"] = 0

    with pytest.warns(UserWarning, match="opaque.*Pane"):
        assert walkable(import_scene(edited_gltf(tmp_path, glaze), Body()), PROBES) == list(PROBES.values())


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda header: header.update(extensionsRequired=["EXT_meshopt_compression"]), "EXT_meshopt_compression"),
        (lambda header: header["meshes"][3]["primitives"][0].update(mode=6), "fans"),
        (lambda header: header["buffers"][0].update(uri="../outside.bin"), "outside.bin is not in its folder"),
        (lambda header: header["buffers"][0].update(uri="link.bin"), "link.bin is not in its folder"),
    ],
)
def test_a_gltf_that_would_be_read_in_part_or_from_elsewhere_is_refused(tmp_path, edit, message):
    (folder := tmp_path / "scene").mkdir()
    (tmp_path / "outside.bin").write_bytes(bytes(2**12))
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    with pytest.raises(InputError, match=message):
        import_scene(edited_gltf(folder, edit), Body())


def test_a_shelf_blocks_only_a_robot_that_is_tall_enough_to_hit_it(tmp_path):
    save_scene(import_scene(room(tmp_path / "a.glb"), Body()), tmp_path / "scene")
    scene = load_scene(tmp_path / "scene")
    assert walkable(scene, [(7, 4)], 1.1) + walkable(scene, [(7, 4)], 1.4) == [True, False]
    assert {item.name for item in scene.objects} == {"crate", "shelf", "rug", ""}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path, "no such file"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_bytes(room(path).read_bytes()[:-300]), "cut short"),
        (lambda path: room(path, without=["floor"]), "no floor"),
        (lambda path: room(path, without=["floor", "ceiling"]), "no floor"),
        (lambda path: room(path, np.diag([100, 100, 100, 1.0]) @ TO_Y_UP), "--units"),
        (lambda path: room(path, np.eye(4)), "--up"),
        (lambda path: room(path, np.eye(4), parts=TWO_STOREYS), "--up"),
        (lambda path: room(path, TO_Y_UP @ trimesh.transformations.translation_matrix([5e5, 4e6, 0])), "25 cm"),
    ],
)
def test_a_bad_mesh_is_refused_with_its_name_and_the_cause(tmp_path, make, message):
    make(tmp_path / "bad.glb")
    with pytest.raises(InputError, match=f"bad.glb.*{message}"):
        import_scene(tmp_path / "bad.glb", Body())


def test_an_obj_that_was_cut_off_in_its_faces_is_refused(tmp_path):
    text = room(tmp_path / "a.obj").read_text()
    (tmp_path / "a.obj").write_text(text[: text.rindex("\nf ") + 5])
    with pytest.raises(InputError, match="cut short"):
        import_scene(tmp_path / "a.obj", Body())


@pytest.mark.parametrize(("texture", "found"), [("wood.png", 1), ("C:\\Users\\me\\wood.png", 1), ("../secret.png", 0)])
def test_textures_come_from_the_scenes_folder_and_nowhere_else(tmp_path, recwarn, texture, found):
    (tmp_path / "scene").mkdir()
    for picture in ("secret.png", "scene/wood.png"):
        Image.new("RGB", (4, 4), "red").save(tmp_path / picture)
    (tmp_path / "scene/a.mtl").write_text(f"newmtl m\nmap_Kd {texture}\n")
    (tmp_path / "scene/a.obj").write_text(
        "mtllib a.mtl\nusemtl m\nv 0 0 0\nv 9 0 0\nv 0 9 0\nvt 0 0\nvt 1 0\nvt 0 1\nf 1/1 2/2 3/3\n"
    )
    scene = import_scene(tmp_path / "scene/a.obj", Body())
    assert sum(picture[0, 0].tolist() == [255, 0, 0] for picture in scene.mesh.textures) == found
    assert found or "secret.png" in str(recwarn[0].message)


def ros_map(folder, greys, **fields):
    Image.fromarray(np.array(greys, np.uint8)).save(folder / "map.pgm")
    defaults = {
        "image": "map.pgm",
        "resolution": 1,
        "origin": [10, 20, 0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    }
    (folder / "map.yaml").write_text(json.dumps(defaults | fields))
    return folder / "map.yaml"


@pytest.mark.parametrize(
    ("greys", "fields"),
    [
        ([[254, 0], [205, 0]], {}),
        ([[254, 0], [205, 0]], {"free_thresh": 0.25, "mode": "Trinary"}),
        ([[254, 0], [205, 0]], {"image": "/home/robot/maps/map.pgm"}),
        ([[254, 0], [205, 0]], {"image": "C:\\maps\\map.pgm"}),
        ([[0, 255], [128, 255]], {"negate": True}),
        ([[0, 100], [255, 100]], {"mode": "raw"}),
        ([[254, 0], [150, 0]], {"mode": "scale"}),
    ],
)
def test_only_free_cells_of_a_ros_map_are_walkable_and_its_top_row_is_north(tmp_path, greys, fields):
    scene = import_scene(ros_map(tmp_path, greys, **fields), Body())
    assert walkable(scene, [(10.5, 21.5), (11.5, 21.5), (10.5, 20.5), (11.5, 20.5)]) == [True, False, False, False]


def test_a_ros_map_turns_about_its_origin(tmp_path):
    scene = import_scene(ros_map(tmp_path, [[0, 254]], origin=[10, 20, np.pi / 2]), Body())
    assert walkable(scene, [(9.5, 21.5), (9.5, 20.5), (11.5, 20.5)]) == [True, False, False]


@pytest.mark.parametrize(
    ("greys", "fields", "message"),
    [
        ([[0]], {}, "no floor"),
        ([[254]], {"image": "gone.pgm"}, "gone.pgm"),
        ([[0]], {"mode": "raw", "negate": 1}, "opposite ways"),
        (np.indices((1700, 1700)).sum(0) % 2 * 254, {}, "speckled"),
        ([[254]], {"resolution": "0,05"}, "resolution"),
    ],
)
def test_a_bad_ros_map_is_refused(tmp_path, greys, fields, message):
    with pytest.raises(InputError, match=message):
        import_scene(ros_map(tmp_path, greys, **fields), Body())


def test_a_failed_import_leaves_the_earlier_scene_whole(tmp_path, cli):
    cli("scene", "import", room(tmp_path / "a.glb"), "--out", tmp_path / "scene")
    assert (
        "no floor"
        in cli(
            "scene", "import", room(tmp_path / "b.glb", without=["floor"]), "--out", tmp_path / "scene", status=2
        ).stderr
    )
    cli("scene", "show", tmp_path / "scene", "--out", tmp_path / "scene.png")
    assert load_scene(tmp_path / "scene").name == "a"
    assert np.ptp(np.asarray(Image.open(tmp_path / "scene.png"))) > 100


def test_a_damaged_scene_folder_says_so(tmp_path):
    save_scene(import_scene(room(tmp_path / "a.glb"), Body()), tmp_path)
    (tmp_path / "scene.npz").write_bytes((tmp_path / "scene.npz").read_bytes()[:500])
    with pytest.raises(InputError, match="damaged"):
        load_scene(tmp_path)
