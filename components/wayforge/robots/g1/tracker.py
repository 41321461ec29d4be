"""Trackers turn a reference motion into joint targets, 50 times a second."""

from typing import Protocol

import numpy as np

from wayforge.contracts.errors import InputError
from wayforge.robots.g1 import twist2
from wayforge.robots.g1.config import BUNDLED
from wayforge.robots.g1.features import FORMAT_VERSION
from wayforge.robots.g1.learned import VERSION_KEY, Learned
from wayforge.robots.g1.network_file import open_network


class Tracker(Protocol):
    """Drives one robot through one episode. It sees what a G1 can sense or estimate, and nothing of the scene."""

    stiffness: np.ndarray
    damping: np.ndarray
    """[29]: the gains of the joints' PD loops."""

    def follow(self, reference: np.ndarray) -> None:
        """Take frames [N, FRAME] at `TRACKER_RATE`, from now until past the next call."""

    def targets(self, step: int, state: np.ndarray, rates: np.ndarray) -> np.ndarray:
        """Joint targets [29] at `step` of that reference, from the robot's frame, and gyro and joint rates [32]."""


def open_tracker(path: str | None = None, mjcf: str | None = None) -> Tracker:
    """The tracker in an ONNX file that Wayforge trained, or in TWIST2's. By default, the one in the package."""
    network = open_network(path or str(BUNDLED))
    ports = [(port.name, port.shape[1:]) for port in (*network.get_inputs(), *network.get_outputs())]
    version = network.get_modelmeta().custom_metadata_map.get(VERSION_KEY)
    if version == str(FORMAT_VERSION):
        return Learned(network, mjcf)
    if version:
        raise InputError(
            f"the tracker {path} has format {version}, and this Wayforge reads {FORMAT_VERSION}. Upgrade it."
        )
    if ports != twist2.PORTS:
        raise InputError(
            f"{path} has the tensors {ports}, so it is neither a tracker from `wayforge tracker` nor TWIST2's "
            "twist2_1017_25k.onnx."
        )
    return twist2.Twist2(network)
