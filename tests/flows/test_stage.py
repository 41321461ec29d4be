import resource
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

from wayforge.contracts.errors import InputError
from wayforge.data.schema import Description
from wayforge_flows.config import load_config
from wayforge_flows.stage import content, execute
from wayforge_flows.stages.generate import Generate
from wayforge_flows.stages.register import objection
from wayforge_flows.stages.score import choose
from wayforge_flows.workspace import claimed


def test_reuse_follows_the_config_and_the_content(smoke, dataset, tmp_path):
    shutil.copytree(dataset, tmp_path / "dataset")
    assert execute(Generate(load_config("smoke-point", overrides=["sft.slow.steps=1"])[0], tmp_path))["reused"]
    next((tmp_path / "dataset").rglob("*.parquet")).unlink()
    assert not execute(Generate(smoke, tmp_path))["reused"]
    assert content(tmp_path / "dataset") == content(dataset)
    assert not execute(Generate(load_config("smoke-point", overrides=["seed=1"])[0], tmp_path))["reused"]


def test_a_stage_that_fails_leaves_the_earlier_output(dataset, tmp_path):
    shutil.copytree(dataset, tmp_path / "dataset")
    with pytest.raises(InputError, match="no route"):
        execute(
            Generate(load_config("smoke-point", overrides=["body.radius=1", "scenes.train.kinds=home"])[0], tmp_path)
        )
    assert content(tmp_path / "dataset") == content(dataset)


def test_a_full_disk_and_ctrl_c_keep_the_earlier_output_and_the_work_done(dataset, tmp_path, cli):
    shutil.copytree(dataset, (workspace := tmp_path / "café run") / "dataset")
    command = "generate", "--preset", "smoke-point", "--workspace", str(workspace), "--set", "scenes.train.generated=24"
    cramped = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2**20, 2**20))
    assert "too large" in cli(*command, status=2, preexec_fn=cramped).stderr
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    whole = [sys.executable, "-m", "wayforge_flows", *command]
    with subprocess.Popen(whole, stderr=subprocess.PIPE, preexec_fn=heeding) as process:
        while not (done := list(workspace.glob(".work/*/done-0"))):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read() and process.wait() == 130
    assert content(workspace / "dataset") == content(dataset) and done[0].exists()
    cli(*command)
    assert content(workspace / "dataset/data/chunk-000/file-000.parquet") == content(
        dataset / "data/chunk-000/file-000.parquet"
    )
    assert len(Description.read(workspace / "dataset").scenes) == 26


def test_a_users_own_folder_is_never_replaced(smoke, tmp_path):
    (tmp_path / "dataset").mkdir()
    (tmp_path / "dataset/mine.txt").write_text("precious")
    with pytest.raises(InputError, match="did not make it"):
        execute(Generate(smoke, tmp_path))


def test_a_second_run_in_one_workspace_is_turned_away(tmp_path, cli):
    with claimed(tmp_path):
        assert "another run" in cli("generate", "--preset", "smoke-point", "--workspace", tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("grpo", "finite", "chosen"), [(0.91, True, "grpo"), (0.9, True, "grpo"), (0.89, True, "sft"), (0.99, False, "sft")]
)
def test_grpo_is_chosen_only_if_it_is_sound_and_no_worse(grpo, finite, chosen):
    assert choose({"sft": {"sr": 0.9}, "grpo": {"sr": grpo}}, finite) == chosen


def test_the_gate_says_why_it_refuses():
    assert objection(0.9, True, 0.5, 0.9) is None
    assert "not finite" in objection(0.9, False, 0.5, None)
    assert "min_sr" in objection(0.4, True, 0.5, None)
    assert "champion" in objection(0.8, True, 0.5, 0.9)
