"""People who can be told apart by what they wear, as jointed figures."""

from dataclasses import dataclass

import numpy as np

from wayforge.world.procedural.builder import Builder
from wayforge.world.procedural.materials import COLOURS, Material

RADIUS = 0.25  # m
CLOTHES = "red", "orange", "yellow", "green", "blue", "purple", "white", "black"
_SKINS = (240, 200, 170), (200, 150, 110), (140, 95, 65), (90, 60, 45)
_JOINTS = np.array([(0, 0, 0), (0, 0.1, 0.88), (0, -0.1, 0.88), (0, 0.25, 1.42), (0, -0.25, 1.42)])
_SWINGS, _STRIDE = np.array([0, 0.4, -0.4, -0.3, 0.3]), 1.3  # rad at full pace; m for two steps
LINKS = len(_JOINTS)


@dataclass(frozen=True)
class Person:
    top: str
    trousers: str
    hat: str
    """Its colour, or empty."""
    skin: int
    scale: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Person":
        top, trousers, hat = rng.choice(CLOTHES, 3).tolist()
        return cls(top, trousers, hat * (rng.random() < 0.3), int(rng.integers(len(_SKINS))), rng.uniform(0.9, 1.05))

    @property
    def attributes(self) -> list[str]:
        return [f"{self.top} top", f"{self.trousers} trousers", *([f"{self.hat} hat"] if self.hat else [])]

    def links(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The triangles and colours of the trunk, the legs and the arms, each around its joint and facing x."""
        top, trousers, skin = Material(COLOURS[self.top]), Material(COLOURS[self.trousers]), Material(_SKINS[self.skin])
        trunk, leg, arm, dark = Builder(), Builder(), Builder(), Material((45, 38, 34))
        trunk.box(0, 0, 0.24, 0.38, 0.8, 0.95, trousers, rounded=True)
        trunk.box(0, 0, 0.26, 0.38, 0.95, 1.48, top, rounded=True, taper=1.15)
        trunk.box(0, 0, 0.1, 0.1, 1.48, 1.54, skin, rounded=True)
        trunk.box(0.01, 0, 0.18, 0.16, 1.52, 1.72, skin, rounded=True, taper=1.1)
        trunk.box(-0.02, 0, 0.21, 0.2, 1.62, 1.76, dark, rounded=True, taper=0.8)
        if self.hat:
            trunk.box(0, 0, 0.38, 0.38, 1.7, 1.73, Material(COLOURS[self.hat]), rounded=True)
            trunk.box(0, 0, 0.24, 0.24, 1.73, 1.87, Material(COLOURS[self.hat]), rounded=True, taper=0.85)
        leg.box(0, 0, 0.13, 0.13, -0.8, 0, trousers, rounded=True, taper=1.45)
        leg.box(0.05, 0, 0.25, 0.1, -0.88, -0.8, dark)
        arm.box(0, 0, 0.09, 0.09, -0.52, 0.04, top, rounded=True, taper=1.35)
        arm.box(0, 0, 0.07, 0.06, -0.64, -0.52, skin)
        meshes = [own.mesh() for own in (trunk, leg, arm)]
        return [(meshes[part].triangles * self.scale, meshes[part].colour) for part in (0, 1, 1, 2, 2)]

    def posed(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The links' positions [N, L, 3] and rotations [N, L, 3, 3], for states [N, 4]: x, y, yaw, metres walked."""
        pitch = np.sin(states[:, 3:] * 2 * np.pi / _STRIDE) * _SWINGS
        cos, sin, ahead, aside = np.cos(pitch), np.sin(pitch), np.cos(states[:, 2:3]), np.sin(states[:, 2:3])
        rows = ahead * cos, -aside, ahead * sin, aside * cos, ahead, aside * sin, -sin, 0 * cos, cos
        rotations = np.stack(np.broadcast_arrays(*rows), -1).reshape(-1, LINKS, 3, 3)
        joints = np.einsum("nij,lj->nli", rotations[:, 0], _JOINTS * self.scale)
        return joints + (states[:, :3] * [1, 1, 0])[:, None], rotations
