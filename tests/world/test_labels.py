import json

import numpy as np
import pytest
import trimesh
from PIL import Image

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.render.renderer import Renderer, rig_views
from wayforge.world.colouring import colour_word
from wayforge.world.importers.labels import read_labels
from wayforge.world.importers.scene_file import import_scene
from wayforge.world.naming import shared_prefixes, spoken_name
from wayforge.world.procedural.materials import COLOURS
from wayforge.world.scene import Named, load_scene, save_scene
from wayforge.world.walkability import PROHIBITED, WALKABLE


@pytest.mark.parametrize(
    ("node", "name"),
    [
        ("Dining_Table.003", "dining table"),
        ("aws_robomaker_residential_SofaC_01", "sofa"),
        ("SM_FloorLamp_02", "floor lamp"),
        ("TVCabinet_01", "television cabinet"),
        ("Couch (2)", "sofa"),
        ("Treadmill_LOD0", "treadmill"),
        ("Wall_North", "building"),
        ("KitchenFloor", "building"),
        *((node, "") for node in ("Cube.001", "mesh_12", "Box001", "Object_7", "3fa85f64", "xj_qrt", "Kitchen", "")),
    ],
)
def test_a_node_is_called_what_a_person_would_call_it(node, name):
    assert spoken_name(node) == name


@pytest.mark.parametrize("name", ["1.10", "007", "NO", "24:7", "2020-01-01"])
def test_a_name_stays_as_it_was_typed(name, tmp_path):
    (tmp_path / "labels.yaml").write_text(f"rooms:\n  - name: {name}\n    box: [0, 0, 4.50, 1e1]")
    (room,) = read_labels(tmp_path / "labels.yaml").rooms
    assert (room.name, room.box) == (name, (0, 0, 4.5, 10))


def test_a_makers_prefix_is_not_part_of_a_name():
    nodes = [f"acme_kit_{name}_01" for name in ("Sofa", "Bed", "Treadmill")]
    assert spoken_name(nodes[2], shared_prefixes(nodes)) == "treadmill"


def test_a_colour_word_needs_a_clear_majority():
    assert [colour_word(np.array([colour])) for colour in COLOURS.values()] == list(COLOURS)
    red, navy = (255, 0, 0), (10, 20, 110)
    assert [colour_word(np.array(own)) for own in ([red, navy, navy], [red, navy])] == ["blue", ""]


def furnished(folder):
    scene = trimesh.Scene()
    scene.graph.update("Chair_2")
    for name, parent, bounds, colour in (
        ("mesh_0", None, [(0, 0, -0.1), (8, 6, 0)], "white"),
        ("Cube.001", None, [(1, 1, 0), (2, 2, 1)], "green"),
        ("Dining_Table.003", None, [(4, 1, 0), (6, 2, 0.7)], "red"),
        ("Leg", "Chair_2", [(1, 4, 0), (1.25, 4.25, 0.4)], "blue"),
        ("Seat", "Chair_2", [(1, 4, 0.4), (1.5, 4.5, 0.5)], "blue"),
    ):
        part = trimesh.creation.box(bounds=bounds)
        part.visual.vertex_colors = COLOURS[colour]
        scene.add_geometry(part, node_name=name, parent_node_name=parent)
    scene.export(folder / "a.glb")
    return folder / "a.glb"


def labelled(path, text, **options):
    (path.parent / "labels.yaml").write_text(text)
    return import_scene(path, Body(), labels=path.parent / "labels.yaml", **options)


def test_objects_get_names_and_colours_and_labels_change_them(tmp_path):
    assert import_scene(furnished(tmp_path), Body(), up="z").objects == [
        Named("", (1, 1, 2, 2)),
        Named("dining table", (4, 1, 6, 2), "red"),
        Named("chair", (1, 4, 1.5, 4.5), "blue"),
    ]
    scene = labelled(tmp_path / "a.glb", "nodes: {Cube.*: safe, Chair_2: building, Dining_Table.003: }", up="z")
    assert [(item.name, item.colour) for item in scene.objects] == [("safe", "green"), ("", "")]


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "a.map").write_text("type octile\nheight 4\nwidth 8\nmap\n" + "........\n" * 2 + "....@...\n........")
    return tmp_path / "a.map"


def test_boxes_make_objects_and_signs_of_a_maps_walls_and_change_no_shape(plan, tmp_path):
    text = """
    objects: [{name: kiosk, box: [5, 2, 4, 1], colour: Red}]
    rooms: [{name: lobby, box: [0, 0, 4, 4]}]
    shops: [{name: 711, entrance: [8, 3.5, 8, 2.5], sign: {box: [7.9, 2.5, 8, 3.5], heights: [1.5, 2]}}]
    """
    save_scene(labelled(plan, text), tmp_path)
    scene, views = load_scene(tmp_path), rig_views(Rig((Camera("eye", centre_row=0.5),)), np.array([(1.0, 2.5, 0)]))
    assert [(item.name, item.colour) for item in scene.objects] == [("kiosk", "red"), ("711 sign", "")]
    np.testing.assert_allclose([item.bounds for item in scene.objects], [(4, 1, 5, 2), (8, 2.5, 8, 3.5)], atol=0.021)
    assert (scene.rooms[0].name, scene.shops[0].name, scene.shops[0].sign) == ("lobby", "711", 1)
    before, after = Renderer(import_scene(plan, Body())).render(views), Renderer(scene).render(views)
    np.testing.assert_allclose(after.depth, before.depth, rtol=1e-3)
    assert np.unique(after.instance).tolist() == [-1, 0, 1]
    assert colour_word(after.rgb[after.instance == 0]) == "red"
    assert np.abs(after.rgb.astype(int) - before.rgb)[after.instance != 0].mean() < 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nodes: {Cube: sofa}", "no such node"),
        ("objects: [{name: sofa, box: [1, 1, 2, 2]}]", "sofa.*nothing but floor"),
        ("objects: [{name: sofa, box: [4, 1, 5, 2], colour: mauve}]", "the colours are"),
        ("objects: [{name: sofa, box: [4, 1]}]", "objects.0.box"),
        ("room: []", "Unknown key room"),
        ("rooms: [", "not valid YAML"),
    ],
)
def test_bad_labels_are_refused(plan, text, message):
    with pytest.raises(InputError, match=message):
        labelled(plan, text)


def test_only_the_occupied_cells_of_a_keep_out_mask_are_prohibited(plan, tmp_path):
    def masked(x):
        (tmp_path / "mask.yaml").write_text(json.dumps({"image": "mask.pgm", "resolution": 1, "origin": [x, 3, 0]}))
        return import_scene(plan, Body(), keep_out=tmp_path / "mask.yaml", outdoors=True)

    Image.fromarray(np.array([[0, 205, 254]], np.uint8)).save(tmp_path / "mask.pgm")
    save_scene(masked(2), tmp_path)
    grid = load_scene(tmp_path).walkability(0.8)
    columns, rows = grid.to_grid([(2.5, 3.5), (3.5, 3.5), (4.5, 3.5), (2.5, 2.5)]).astype(int).T
    assert grid.cells[rows, columns].tolist() == [PROHIBITED, WALKABLE, WALKABLE, WALKABLE]
    assert load_scene(tmp_path).outdoors
    with pytest.raises(InputError, match=r"mask\.yaml.*none of the floor"):
        masked(50)


def test_a_folder_of_format_1_still_loads(plan, tmp_path):
    save_scene(import_scene(plan, Body()), tmp_path)
    stored = dict(np.load(tmp_path / "scene.npz"))
    header = json.loads(stored.pop("header").item())
    old = {key: header[key] for key in ("name", "textures", "one_sided", "objects", "rooms", "lighting")}
    np.savez(tmp_path / "scene.npz", header=json.dumps(old | {"format_version": 1}), **stored)
    assert load_scene(tmp_path).splats is None
