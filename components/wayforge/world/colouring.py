"""The colour word for a thing, where one fits."""

import numpy as np

from wayforge.world.procedural.materials import COLOURS
from wayforge.world.scene import Mesh

_DOMINANT = 0.6  # of the surface
_SAMPLES = 400


def colour_word(colours: np.ndarray) -> str:
    """The word of `COLOURS` for most of the samples [N, 3], 0 to 255. Empty if none clearly dominates."""
    if not len(colours):
        return ""
    red, green, blue = (rgb := colours.clip(0, 255) / 255).T
    value, chroma = rgb.max(1), np.ptp(rgb, axis=1)
    hue, saturation = (
        np.degrees(np.arctan2(3**0.5 * (green - blue), 2 * red - green - blue)) % 360,
        chroma / (value + 1e-9),
    )
    warm, pale = (hue > 14) & (hue < 70), (saturation < 0.13) | (chroma < 0.07)
    rules = {  # the first that holds
        "black": (value < 0.16) | ((value < 0.26) & (chroma < 0.1)),
        "white": pale & (value > 0.8),
        "grey": pale | (~warm & (saturation < 0.22) & (value <= 0.8)),
        "cream": warm & (saturation < 0.3) & (value > 0.75),
        "yellow": warm & (hue > 42) & (value > 0.6),
        "brown": warm & (hue < 50) & (value < 0.62),
        "orange": warm & (hue < 50) & (saturation > 0.62),
        "tan": warm & (hue < 50),
        "green": (hue >= 50) & (hue < 175),
        "blue": (hue >= 175) & (hue < 258),
        "purple": (hue >= 258) & (hue < 325),
        "red": saturation > 0.5,
    }
    assert rules.keys() == COLOURS.keys()
    words, counts = np.unique(np.select(list(rules.values()), list(rules), ""), return_counts=True)
    return str(words[counts.argmax()]) if counts.max() >= _DOMINANT * len(colours) else ""


def surface_colours(mesh: Mesh) -> np.ndarray:
    """[N, 3]: unlit colours at points spread evenly over a mesh. The same on every call."""
    first, second, third = mesh.triangles.transpose(1, 0, 2)
    running = np.cumsum(np.linalg.norm(np.cross(second - first, third - first), axis=1))
    faces = np.searchsorted(running, (np.arange(_SAMPLES) + 0.5) / _SAMPLES * running[-1])
    uv = np.einsum("nk,nkc->nc", np.random.default_rng(0).dirichlet(np.ones(3), _SAMPLES), mesh.uv[faces]) % 1
    colours, sheets = mesh.colour[faces].astype(float), mesh.texture[faces]
    for sheet in np.unique(sheets[sheets >= 0]):
        picture, own = mesh.textures[sheet], sheets == sheet
        row, column = (uv[own, ::-1] * picture.shape[:2]).astype(int).T
        colours[own] *= picture[row % picture.shape[0], column % picture.shape[1]] / 255
    return colours
