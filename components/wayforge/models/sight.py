"""A backbone's vision tower at inference, which need not encode a frame twice."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from wayforge.models.backbone import Backbone
from wayforge.models.graphs import Graph


class Sight:
    """Frames are known by their content, so a robot can only ever get the features of what it sent."""

    def __init__(self, backbone: Backbone) -> None:
        self.backbone, self.capacity = backbone, 0
        """How many frames it remembers. It must be 0 while the weights may change."""
        self.graph = Graph(backbone.model, lambda **pixels: (backbone.see(pixels).float(),), backbone.is_tiny)
        self._known: OrderedDict[bytes, np.ndarray] = OrderedDict()

    def __call__(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """[N, width, rows, columns]."""
        keys = [hashlib.sha256(image.tobytes()).digest() for image in images]
        if new := {key: image for key, image in zip(keys, images, strict=True) if key not in self._known}:
            (features,) = self.graph(**self.backbone.pixels(np.stack(list(new.values()))))
            self._known.update(zip(new, map(np.copy, features), strict=True))
        seen = np.stack([self._known[key] for key in keys])
        for key in keys:
            self._known.move_to_end(key)
        while len(self._known) > self.capacity:
            self._known.popitem(last=False)
        return seen
