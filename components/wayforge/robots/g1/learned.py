"""Wayforge's own tracker. `wayforge.training.tracker` trains it."""

from typing import Any

import numpy as np

from wayforge.robots.g1 import features

VERSION_KEY = "wayforge_tracker"
"""In the ONNX file's metadata. Its value is `features.FORMAT_VERSION`."""


class Learned:
    stiffness, damping = features.STIFFNESS, features.DAMPING

    def __init__(self, network: Any, mjcf: str | None) -> None:
        self._network, self._marks = network, features.landmarks(mjcf)
        self._memory: np.ndarray | None = None

    def follow(self, reference: np.ndarray) -> None:
        held = np.vstack([reference, reference[-1:].repeat(features.AHEAD[-1], 0)])
        self._wanted, self._length = features.as_cues(self._marks, held)[None], len(reference)

    def targets(self, step: int, state: np.ndarray, rates: np.ndarray) -> np.ndarray:
        own, steps = features.as_cues(self._marks, state[None]), np.array([min(step, self._length - 1)])
        memory = features.first_memory(own) if self._memory is None else self._memory
        seen = features.observe(own, rates[None], memory, self._wanted, steps)
        targets = features.feed_forward(self._wanted, steps)
        targets[:, : features.MOVED] += self._network.run(None, {"features": seen})[0]
        self._memory = features.next_memory(memory, own, targets)
        return targets[0]
