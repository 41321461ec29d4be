import json
import os
import subprocess

import numpy as np
import pandas as pd
import pytest

from wayforge.data.reader import Frames
from wayforge_flows.config import load_config
from wayforge_flows.stage import execute
from wayforge_flows.stages.generate import Generate

READ = """
import sys
import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
dataset = LeRobotDataset("local/wayforge", root=sys.argv[1], delta_timestamps={"observation.state": [-1.0, 0.0]})
item = dataset[int(sys.argv[3])]
image, states = item["observation.images.front"], item["observation.state"]
np.savez(sys.argv[2], task=item["task"], image=image, action=item["action"], states=states)
"""


@pytest.mark.slow
@pytest.mark.parametrize("task", ["point", "traverse"])
def test_stock_lerobot_reads_what_we_do(task, dataset, tmp_path):
    python = os.environ.get("LEROBOT_PYTHON") or pytest.skip(
        "needs lerobot in its own environment: `make test-lerobot`"
    )
    instruction = "Go to the goal point."
    if task == "traverse":
        small = ["task=traverse", "humanoid.physics=false", "scenes.train.generated=3", "generate.episodes_a_shard=2"]
        execute(Generate(load_config("smoke-point", overrides=small)[0], tmp_path))
        dataset = tmp_path / "dataset"
        instruction = json.loads(pd.read_parquet(dataset / "meta/attempts.parquet").episode[4])["instruction"]
    frames = Frames(dataset, [2])
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    subprocess.run(
        [python, "-c", READ, dataset, tmp_path / "item.npz", str(frames["index"][4])], env=environment, check=True
    )
    item = np.load(tmp_path / "item.npz")
    assert item["task"] == instruction
    np.testing.assert_allclose(
        item["image"].transpose(1, 2, 0) * 255, frames.images(np.array(4))[frames.rig.front], atol=2
    )
    np.testing.assert_array_equal(item["action"], frames["action"][4])
    np.testing.assert_array_equal(item["states"], frames["observation.state"][[2, 4]])
