"""Importing one 10 Hz VGA JPEG camera on one core, beside the clock and beside a plain reader."""

import tempfile
import time
from pathlib import Path

import cv2
from rosbags.highlevel import AnyReader

from wayforge.data.logs.importer import Importer
from wayforge.robots import messages as ros
from wayforge.robots.odometry import OdometryNoise
from wayforge.robots.profile import read_profile
from wayforge_flows.bench.request import Request
from wayforge_flows.logs import check_and_preview
from wayforge_serving.teleoperation import teleoperate

_SECONDS = 600


def _decode_all(path: Path) -> None:
    """What a converter does before it has labelled or written anything."""
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            if connection.msgtype == ros.COMPRESSED:
                ros.image_of(message)


def measure(request: Request) -> list[dict]:
    """In this process's own CPU time, with validation and the libraries that it loads."""
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        log, out = Path(scratch, "drive.mcap"), Path(scratch, "dataset")
        teleoperate(read_profile("quadruped"), "office:1", _SECONDS, log, 0, OdometryNoise())
        started = time.process_time()
        Importer().run([log], out, lambda folder: check_and_preview(folder, out))
        imported = time.process_time()
        _decode_all(log)
        ours, plain = _SECONDS / (imported - started), _SECONDS / (time.process_time() - imported)
    peers = {"against real time": 1, "against decoding it with rosbags": plain}
    return [
        {"name": name, "ours": ours, "peer": peer, "unit": "s of log a core-second"} for name, peer in peers.items()
    ]
