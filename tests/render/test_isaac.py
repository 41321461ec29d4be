"""The real twin script, in a child process, against `isaac_stand_in`. Nothing here has met Isaac Sim itself."""

import gc
import json
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image
from typer.testing import CliRunner

from wayforge.contracts.cameras import Camera, Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.render import isaac, isaac_process
from wayforge.render.agreement import compare
from wayforge.render.isaac import IsaacRenderer
from wayforge.render.renderer import Renderer, rig_views
from wayforge.robots.profile import Profile
from wayforge.tasks.site import Site
from wayforge.world.procedural.builder import Builder
from wayforge.world.procedural.materials import Material
from wayforge.world.scene import Scene, save_scene
from wayforge_flows.cli import app

RIG = Rig((Camera("front", pitch=0.2, centre_row=0.25), Camera("left", 1.2, fov=1.3, centre_row=0.625)), 24, 16)
POSES = np.array([(1.0, 1.1, 0.3), (2.1, 0.9, 0.8), (4.9, 3.3, 3.0), (3.2, 2.3, -1.0)])


def yard(shift=0.0):
    """Walled, open to the sky, and with three objects."""
    parts, paint = Builder(), Material((200, 120, 60))
    parts.slab((0, 0, 6, 5), -0.1, 0, paint)
    for wall in ((-0.1, 0, 0, 5), (6, 0, 6.1, 5), (0, -0.1, 6, 0), (0, 5, 6, 5.1)):
        parts.slab(wall, 0, 1.3, paint)
    for name, x, y in (("shelf_7", 4.2, 1.6), ("椅子", 2.3, 3.4), ("椅子", 0.9, 3.9)):
        parts.begin(name, (x + shift, y, 0.4), 0.8, 0.6, "brown")
        parts.box(0, 0, 0.8, 0.6, 0, 1.1, paint)
    return Scene("yard", parts.mesh(), parts.objects)


def journal(folder):
    return [json.loads(line) for line in (folder / "journal").read_text().splitlines()]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("isaac sim")
    shutil.copy(Path(__file__).with_name("isaac_stand_in.py"), folder / "isaacsim.py")
    # Like NVIDIA's python.sh, it stays as the parent of the real process.
    command = f'PYTHONPATH={shlex.quote(str(folder))} OPENBLAS_NUM_THREADS=1 {shlex.quote(sys.executable)} "$@"'
    (folder / "python.sh").write_text(f"#!/bin/sh\n{command} || exit 1\n")
    (folder / "python.sh").chmod(0o755)
    save_scene(yard(), folder / "yard")
    (folder / "robot.yaml").write_text(Profile.ideal(Rig((Camera("eye", centre_row=0.3),), 25, 17), Body()).text())
    yield folder
    while isaac._processes:
        isaac._processes.popitem()[1].close()


@pytest.fixture
def stand_in(installed, monkeypatch):
    monkeypatch.setenv("WAYFORGE_ISAAC_PYTHON", str(installed / "python.sh"))
    monkeypatch.setenv("OMNI_KIT_ACCEPT_EULA", "YES")
    (installed / "fault").write_text("")
    return installed


def test_frames_equal_the_rasterisers_for_cameras_that_are_off_centre_and_rolled(stand_in):
    site, roll = Site(str(stand_in / "yard"), Body(), "isaac"), np.array([(0.96, -0.28, 0), (0.28, 0.96, 0), (0, 0, 1)])
    views = rig_views(RIG, POSES)
    views = views._replace(axes=views.axes @ roll, intrinsics=views.intrinsics + np.array([0, 2, 0]))
    theirs, ours = site.renderer.render(views), Renderer(site.scene).render(views)
    assert journal(stand_in) and set(ours.instance.ravel()) == {-1, 0, 1, 2} and (ours.depth == 0).any()
    assert [(array.shape, array.dtype) for array in theirs] == [(array.shape, array.dtype) for array in ours]
    assert (theirs.instance == ours.instance).mean() > 0.998
    assert np.isclose(theirs.depth, ours.depth, rtol=2e-3).mean() > 0.998


def test_colour_alone_is_the_scenes_times_the_gains(stand_in):
    down = rig_views(Rig((Camera("down", pitch=1.5, fov=0.5),), 16, 16), POSES[:1], gains=np.array([2, 0.5, 1]))
    np.testing.assert_allclose(IsaacRenderer(yard()).rgb(down), np.full((1, 16, 16, 3), (255, 60, 60)), atol=4)


def test_one_process_serves_scenes_in_turn_and_unloads_those_that_are_dropped(stand_in):
    scenes, views = [yard(), yard(shift=-1.5)], rig_views(RIG, POSES[:1])
    IsaacRenderer(scenes[0]).rgb(views)
    before = len(journal(stand_in))
    for scene in scenes[::-1] * 2:
        assert compare(Renderer(scene), views, IsaacRenderer(scene).render(views)).faults == []
    both = journal(stand_in)[-1]["scenes"]
    del scenes[1]
    gc.collect()
    IsaacRenderer(scene).rgb(views)
    assert both >= 2 and journal(stand_in)[-1]["scenes"] == 1
    assert len({entry["pid"] for entry in journal(stand_in)[before - 1 :]}) == 1


def test_isaac_starts_without_telemetry_and_sees_neither_our_arguments_nor_our_modules(stand_in):
    IsaacRenderer(yard()).rgb(rig_views(RIG, POSES[:1]))
    start = journal(stand_in)[0]
    assert "--/telemetry/enableAnonymousData=false" in start["launch"]["extra_args"]
    assert not start["launch"]["enable_crashreporter"] and start["arguments"] == []
    assert str(Path(isaac.__file__).parent) not in start["path"]


@pytest.mark.parametrize(
    ("fault", "status", "verdict"),
    [
        ("", 0, "agrees in 4 views"),
        ("radial", 1, "disagrees in depth."),
        ("shifted", 1, "disagrees in depth and instance ids."),
        ("stale", 1, "disagrees in depth and instance ids."),
        ("mislabelled", 1, "disagrees in instance ids."),
        ("dark", 1, "disagrees in brightness."),
    ],
)
def test_the_self_check_passes_a_true_renderer_and_names_what_a_wrong_one_gets_wrong(
    stand_in, tmp_path, fault, status, verdict
):
    scene, robot = str(stand_in / "yard"), str(stand_in / "robot.yaml")
    if fault == "stale":
        Site(scene, Body(), "isaac").look(Rig((Camera("eye", centre_row=0.3),), 25, 17), POSES)
    (stand_in / "fault").write_text(fault)
    result = CliRunner().invoke(app, ["scene", "check-isaac", scene, "--robot", robot, "--out", f"{tmp_path}/a.png"])
    assert result.exit_code == status and verdict in result.stdout, (result.stdout, result.exception)
    with Image.open(tmp_path / "a.png") as picture:
        differences = np.asarray(picture)[22:, -picture.width // 5 :]
    assert (differences.any(-1).mean() > 0.01) == (fault not in ("", "dark"))


def test_a_missing_isaac_is_an_error_that_names_the_fix(monkeypatch, tmp_path):
    monkeypatch.delenv("WAYFORGE_ISAAC_PYTHON", raising=False)
    with pytest.raises(InputError, match=r"WAYFORGE_ISAAC_PYTHON is not set.*isaac-requirements\.txt"):
        IsaacRenderer(yard())
    monkeypatch.setenv("WAYFORGE_ISAAC_PYTHON", str(tmp_path))
    with pytest.raises(InputError, match="not a program"):
        IsaacRenderer(yard())


@pytest.mark.parametrize(("fault", "cause"), [("crash", "the GPU is lost"), ("hang", "gave no picture")])
def test_a_failure_is_reported_and_the_next_call_starts_afresh(stand_in, monkeypatch, fault, cause):
    renderer, views = IsaacRenderer(yard()), rig_views(RIG, POSES[:1])
    before = renderer.rgb(views)
    (stand_in / "fault").write_text(fault)
    with monkeypatch.context() as patch, pytest.raises(InputError, match=cause):
        patch.setattr(isaac_process, "_PATIENCE", 0.2 if fault == "hang" else 30)
        renderer.rgb(views)
    until(lambda: ended(journal(stand_in)[-1]["pid"]))
    (stand_in / "fault").write_text("")
    np.testing.assert_array_equal(renderer.rgb(views), before)


def test_an_empty_image_is_an_error(stand_in):
    (stand_in / "fault").write_text("empty")
    with pytest.raises(InputError, match=r"an image of shape \(0,\)"):
        IsaacRenderer(yard()).rgb(rig_views(replace(RIG, width=18), POSES[:1]))


def test_the_licence_is_not_accepted_for_the_user(stand_in, monkeypatch):
    monkeypatch.delenv("OMNI_KIT_ACCEPT_EULA")
    monkeypatch.setattr(isaac, "_processes", {})
    with pytest.raises(InputError, match=r"(?s)OMNI_KIT_ACCEPT_EULA=YES.*Do you accept"):
        IsaacRenderer(yard()).rgb(rig_views(RIG, POSES[:1]))


def test_a_busy_isaac_ends_and_cleans_up_when_its_owner_is_killed(stand_in, tmp_path, monkeypatch):
    owner = (
        "import sys, numpy; from wayforge.tasks.site import Body, Rig, Site;"
        "Site(sys.argv[1], Body(), 'isaac').look(Rig(), numpy.ones((1, 3)))"
    )
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (stand_in / "fault").write_text("hang")
    (stand_in / "journal").write_text("")
    with subprocess.Popen([sys.executable, "-c", owner, stand_in / "yard"]) as process:
        try:
            until(lambda: len(journal(stand_in)) == 2)
            assert list(tmp_path.rglob("*.usdc"))
        finally:
            process.kill()
    until(lambda: ended(journal(stand_in)[-1]["pid"]))
    assert not list(tmp_path.iterdir())
