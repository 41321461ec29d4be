import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings

from wayforge.tasks.site import Site
from wayforge.tasks.surroundings import Surroundings
from wayforge.tasks.traverse import BODY, Traversal
from wayforge.world.extrusion import extrude
from wayforge.world.procedural.obstacles import Obstacle
from wayforge.world.scene import save_scene
from wayforge.world.walkability import OCCUPIED, Walkability
from wayforge_flows.config import load_config
from wayforge_flows.policies import reference_checkpoints
from wayforge_flows.stage import execute
from wayforge_flows.stages.generate import Generate

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip("other people's scenes and maps are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def cli():
    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "wayforge_flows", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def references():
    """The reference checkpoints' folders, by name."""
    root = Path(__file__).parents[1]
    with FileLock(Path(tempfile.gettempdir(), "wayforge-references.lock")), contextlib.chdir(root):
        return {name: root / folder for name, folder in reference_checkpoints().items()}


@pytest.fixture(scope="session")
def smoke():
    return load_config("smoke-point")[0]


@pytest.fixture(scope="session")
def dataset(smoke, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("recorded")
    execute(Generate(smoke, workspace))
    return workspace / "dataset"


@pytest.fixture(scope="session")
def random_grid():
    """A factory of small maps of scattered squares, turned and shifted, each with its obstacles as shapely geometry."""
    from shapely import affinity, box, union_all

    def make(seed, density=0.08, side=24):
        rng = np.random.default_rng(seed)
        blocked, resolution = rng.random((side, side)) < density, rng.choice([0.1, 0.25, 1.0])
        x, y, yaw = rng.uniform(-3, 3, 3)
        outside = box(-9, -9, side + 9, side + 9) - box(0, 0, side, side)
        squares = union_all([outside, *(box(i, j, i + 1, j + 1) for j, i in np.argwhere(blocked))])
        cos, sin = resolution * np.cos(yaw), resolution * np.sin(yaw)
        grid = Walkability((blocked * OCCUPIED).astype(np.uint8), float(resolution), np.array([x, y, yaw]))
        return grid, affinity.affine_transform(squares, [cos, -sin, sin, cos, x, y])

    return make


@pytest.fixture(scope="session")
def twist2(shared):
    return str(shared / "twist2/twist2_1017_25k.onnx")


@pytest.fixture(scope="session")
def hall_with(tmp_path_factory):
    """A factory of traverse episodes along the middle of a bare hall, which is 10 m by 3 m, from x = 1 to `end`."""
    folder = tmp_path_factory.mktemp("hall")
    save_scene(extrude("hall", Walkability(np.zeros((60, 200), np.uint8), 0.05, np.zeros(3))), folder)
    site = Site(str(folder), BODY)

    def make(*obstacles, end=6.0, yaw=0.0):
        obstacles = obstacles or (Obstacle("plank", (9.5, 1.5, 0), 0.05, 0.05, 0.5, 0.5, 0),)
        route, own = ((1.0, 1.5), (end, 1.5)), tuple(range(len(obstacles)))
        return Surroundings(site, Traversal(site.source, (1.0, 1.5, yaw), route, obstacles, own, "Walk.", 0))

    return make
