"""Packs a scene into the flat arrays that the kernels read."""

from typing import NamedTuple

import numpy as np
from numba import njit
from PIL import Image

from wayforge.render.bvh import Bvh, build_bvh
from wayforge.render.light import bake_light
from wayforge.world.footprint import bounds
from wayforge.world.scene import Scene

SUBTEXELS = 64  # texture coordinates are fixed point, with this many steps a texel
LEVELS = 11
LIGHT_UNIT = 128  # the packed value of brightness 1
_MARGIN = 0.5  # m of light map around the scene


class Surfaces(NamedTuple):
    faces: np.ndarray
    """[T + 1, 16] float32: u, v and the plane as affine functions of position; tint; texels a square metre.

    The last row is the sky.
    """
    sheets: np.ndarray
    """[T + 1, 3] int32: the first texel and the side of the triangle's texture, and its instance id."""
    texels: np.ndarray
    """int64: the light map, then each texture with its levels stacked below one another.

    Each holds four bytes of its own, then those of the row below. A texture's are red, green, blue and a spare; the
    light map's are its two layers, and those of the next column. So three reads serve both bilinear lookups.
    """
    light: np.ndarray
    """float32: light-map subtexels a metre, its row stride, and its greatest x and y."""


def pack(scene: Scene) -> tuple[Bvh, Surfaces, np.ndarray]:
    """The scene's arrays, and the world position of their origin: float32 stays exact far from the world's own."""
    mesh = scene.mesh
    low, high = bounds(mesh.triangles)
    origin = np.array([*(low[:2] - _MARGIN), 0.0])
    light, cell = bake_light(mesh.triangles, origin[:2], (high - low)[:2] + 2 * _MARGIN, scene.lighting)
    triangles = mesh.triangles - origin
    bvh, order = build_bvh(triangles)

    # The sky is shaded like any face, at the top of a last row of the light map that is evenly lit.
    light = np.pad(light, ((0, 2), (0, 0), (0, 0)), constant_values=1)
    rows, columns, _ = light.shape
    sky = np.array([[0] * 9 + [1e6, 0, 1e15, *np.divide(scene.lighting.sky, 255), 0]], np.float32)
    white = np.full((1, 1, 3), 255, np.uint8)  # what texture -1 selects
    layers = (light * LIGHT_UNIT).clip(0, 255).astype(np.uint8)
    texels = [_pack_texels(np.dstack([layers, np.roll(layers, -1, 1)]))]
    texels += [_mipmaps(picture) for picture in [*mesh.textures, white]]
    starts = np.cumsum([block.size for block in texels[:-1]])
    sides = np.array([block.shape[1] - 1 for block in texels[1:]])
    sheet = np.append(mesh.texture[order], -1)
    uv = mesh.uv[order]
    uv = (uv - np.floor(uv[:, :1])) * sides[sheet[:-1], None, None]
    surfaces = Surfaces(
        np.vstack([_faces(triangles[order], uv, mesh.colour[order], scene.lighting.sun), sky]),
        np.column_stack([starts[sheet], sides[sheet], np.append(mesh.instance[order], -1)]).astype(np.int32),
        np.concatenate([block.ravel() for block in texels]),
        np.array([SUBTEXELS / cell, columns, (columns - 1) * SUBTEXELS - 1, (rows - 1) * SUBTEXELS - 1], np.float32),
    )
    return bvh, surfaces, origin


def _pack_texels(picture: np.ndarray) -> np.ndarray:
    words = np.ascontiguousarray(picture).view(np.uint32)
    return np.dstack([words, np.roll(words, -1, 0)]).view(np.int64)[..., 0]


def _mipmaps(picture: np.ndarray) -> np.ndarray:
    """Square levels of halving size, stacked. Each repeats its first column, so a lookup never wraps."""
    top = min((max(picture.shape[:2]) - 1).bit_length(), LEVELS - 1)
    image = Image.fromarray(picture).resize((1 << top, 1 << top), Image.Resampling.BILINEAR).convert("RGBX")
    stack, row = np.zeros((2 << top, (1 << top) + 1), np.int64), 0
    for _ in range(top + 1):
        side = image.width
        level = stack[row : row + side, : side + 1]
        level[:, :side] = _pack_texels(np.asarray(image))
        level[:, side] = level[:, 0]
        image, row = image.reduce(2), row + side
    return stack


@njit(cache=True)
def _cross(a: tuple[float, ...], b: tuple[float, ...]) -> tuple[float, float, float]:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@njit(cache=True)
def _faces(triangles: np.ndarray, uv: np.ndarray, colour: np.ndarray, sun: float) -> np.ndarray:
    faces = np.zeros((len(triangles), 16), np.float32)
    for index, (a, b, c) in enumerate(triangles):
        face, corners = faces[index], uv[index]
        first, second = (b[0] - a[0], b[1] - a[1], b[2] - a[2]), (c[0] - a[0], c[1] - a[1], c[2] - a[2])
        normal = _cross(first, second)
        area = max(np.sqrt(normal[0] ** 2 + normal[1] ** 2 + normal[2] ** 2), 1e-12)
        towards_b, towards_c = _cross(second, normal), _cross(normal, first)
        du_b, dv_b = corners[1, 0] - corners[0, 0], corners[1, 1] - corners[0, 1]
        du_c, dv_c = corners[2, 0] - corners[0, 0], corners[2, 1] - corners[0, 1]
        for k in range(3):
            face[k] = (du_b * towards_b[k] + du_c * towards_c[k]) * SUBTEXELS / area**2
            face[4 + k] = (dv_b * towards_b[k] + dv_c * towards_c[k]) * SUBTEXELS / area**2
            face[8 + k] = normal[k] / area
        for row, at_a in ((0, corners[0, 0] * SUBTEXELS), (4, corners[0, 1] * SUBTEXELS), (8, 0.0)):
            face[row + 3] = at_a - (face[row] * a[0] + face[row + 1] * a[1] + face[row + 2] * a[2])
        # Both sides shade alike, so a flipped normal changes nothing.
        shade = 0.74 + 0.26 * abs(face[10]) + 0.22 * abs(face[8] * np.cos(sun) + face[9] * np.sin(sun))
        for k in range(3):
            face[12 + k] = colour[index, k] / 255 * shade
        face[15] = abs(du_b * dv_c - du_c * dv_b) / area
    return faces
