"""Prints stock `LeRobotDataset`'s samples a second. It runs as a script in lerobot's own environment."""

import json
import sys
import time
from itertools import islice

import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset

if __name__ == "__main__":
    folder, history, size, count = json.loads(sys.argv[1])
    torch.set_num_threads(1)
    dataset = LeRobotDataset("local/wayforge", root=folder, delta_timestamps=history)
    batches = iter(torch.utils.data.DataLoader(dataset, size, shuffle=True, drop_last=True))
    next(batches)
    started = time.perf_counter()
    print(sum(size for _ in islice(batches, count)) / (time.perf_counter() - started))
