import json
import os
import subprocess
import sys

import numpy as np
import pytest

from wayforge.contracts.errors import InputError
from wayforge.models.manifest import digest
from wayforge.robots.g1.config import BUNDLED
from wayforge_serving.jetson import Bundle, write_bundle


def test_a_bundle_drives_and_a_changed_file_or_a_wrong_engine_is_refused(references, disc, tmp_path):
    write_bundle(references["laptop"], BUNDLED, {}, tmp_path)
    robot, goal = disc(Bundle(tmp_path, "cpu").policy)
    while robot.runtime.running and robot.time < 90:
        robot.advance()
    assert np.linalg.norm(robot.pose[:2] - goal) < 0.5
    with pytest.raises(InputError, match="no TensorRT"):
        Bundle(tmp_path)
    recording, manifest = (
        dict(np.load(tmp_path / "graphs/fast.npz")),
        json.loads((tmp_path / "bundle.json").read_text()),
    )
    recording["arr_0"][-1, 0, 0, 0, 0] += 0.05
    np.savez(tmp_path / "graphs/fast.npz", **recording)
    with pytest.raises(InputError, match="cut short or changed"):
        Bundle(tmp_path, "cpu")
    manifest["files"]["graphs/fast.npz"] = digest(tmp_path / "graphs/fast.npz")
    (tmp_path / "bundle.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="`fast` engine is refused"):
        Bundle(tmp_path, "cpu")


@pytest.mark.slow
def test_the_whole_body_bundle_is_exported_and_checked_by_one_command_each(references, cli, tmp_path):
    cli("export", "--target", "jetson", "--policy", references["humanoid"], "--workspace", tmp_path)
    command = [sys.executable, "-m", "wayforge_serving.jetson", tmp_path / "jetson", "--provider", "cpu"]
    lines = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"HF_HUB_OFFLINE": "1"}
    ).stdout.splitlines()
    assert [(line.split()[0], "differs" in line) for line in lines] == [
        ("move", True),
        ("tracker", True),
        ("act", False),
    ]
