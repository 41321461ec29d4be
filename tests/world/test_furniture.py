import json

import numpy as np
import pytest
import trimesh

from wayforge.contracts.errors import InputError
from wayforge.tasks.splits import SceneSet
from wayforge.world.procedural.kinds import is_generated, region_of
from wayforge.world.procedural.library import MOST_TRIANGLES, read_library, shape_of
from wayforge.world.procedural.materials import COLOURS
from wayforge.world.sources import open_scene


def model(path, mesh, colour="purple"):
    mesh.visual.vertex_colors = COLOURS[colour]
    mesh.export(path)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my+models: 2"
    folder.mkdir()
    parts = [(-0.6, 0, -1), (0.6, 0.4, 1)], [(-0.6, 0, -1), (0.6, 1.234, -0.9)]
    model(folder / "bigBed2.glb", trimesh.util.concatenate([trimesh.creation.box(bounds=own) for own in parts]))
    model(folder / "globe.glb", trimesh.creation.icosphere(4, 0.3), "green")
    return folder


def test_models_replace_their_kind_or_stand_as_extras_and_each_is_a_named_object(folder):
    found = set()
    for scene in (open_scene(f"home:{seed}+{folder}") for seed in range(3)):
        for number, item in enumerate(scene.objects):
            corners = scene.mesh.triangles[scene.mesh.instance == number].reshape(-1, 3)
            if item.name == "globe" or np.isclose(corners[:, 2].max(), 1.234):
                found.add((item.name, item.colour))
                assert corners[:, 2].min() == 0
                assert np.all(
                    (corners[:, :2] > np.add(item.bounds[:2], -1e-6)) & (corners[:, :2] < np.add(item.bounds[2:], 1e-6))
                )
    assert found == {("bed", "purple"), ("globe", "green")}
    assert open_scene(scene.name).fingerprint == scene.fingerprint != open_scene("home:2").fingerprint


def test_a_model_has_its_back_to_the_wall_and_a_heavy_one_keeps_its_shape_in_fewer_triangles(folder):
    bed, globe = (shape_of(entry.path).mesh.triangles.reshape(-1, 3) for entry in read_library(folder))
    assert bed[bed[:, 2] > 1, 1].max() < -0.89
    assert len(globe) <= 3 * MOST_TRIANGLES
    np.testing.assert_allclose(np.linalg.norm(globe - [0, 0, 0.3], axis=1), 0.3, atol=0.01)


def test_a_catalogue_names_models_and_a_changed_file_is_read_again(folder):
    (folder / "catalog.json").write_text(json.dumps([{"file": "globe.glb", "name": "Couch", "creator": "me"}]))
    assert [(entry.name, entry.kind) for entry in read_library(folder)] == [("bed", "bed"), ("sofa", "sofa")]
    assert shape_of(folder / "globe.glb").colour == "green"
    model(folder / "globe.glb", trimesh.creation.box([900, 800, 700]))
    with pytest.raises(InputError, match=r"globe\.glb.*in metres"):
        shape_of(folder / "globe.glb")


def test_the_folder_travels_in_the_names_of_buildings(folder):
    home, street = SceneSet(generated=2, kinds=("home", "street"), furniture=str(folder)).sources("train", 0)
    assert (home, street) == (f"home:0+{folder}", "street:3")
    assert is_generated(home) and not is_generated(f"scenes/{home}")
    assert region_of(f"{home}#test") == (home, "test")
    with pytest.raises(InputError, match="gone is not a folder"):
        open_scene(f"{home}/gone")
