"""The CUDA path: one thread a pixel casts a ray through the same BVH and runs the same shading as the CPU."""

from typing import Any

import numpy as np
from numba import cuda

from wayforge.contracts.errors import InputError
from wayforge.render.bvh import MAX_DEPTH, Bvh
from wayforge.render.cuda_splats import paint_splats
from wayforge.render.raycast import nearest_hit
from wayforge.render.renderer import Frames, Renderer, Views
from wayforge.render.shading import blend, face_in_view, fetch, locate, pixel_ray, shared, tint_in_view
from wayforge.render.surfaces import Surfaces
from wayforge.world.scene import Scene

_BLOCK = 8
_VIEWS_A_LAUNCH = 65_535  # the limit of a grid's third dimension


@shared
def _halves(texel: Any) -> tuple[Any, Any]:
    return np.int32(texel), np.int32(texel >> 32)


def cast_views(tree: tuple, packed: tuple, views: Any, one_sided: bool, rgb: Any, depth: Any, instance: Any) -> None:
    x, y, index = cuda.grid(3)
    if x >= depth.shape[2] or y >= depth.shape[1]:
        return
    bvh, surfaces = Bvh(tree[0], tree[1], tree[2]), Surfaces(packed[0], packed[1], packed[2], packed[3])
    view = views[index]
    eye, ray, stack = (view[0], view[1], view[2]), pixel_ray(view, x, y), cuda.local.array(MAX_DEPTH, np.int32)
    triangle, distance = nearest_hit(bvh, eye, ray, one_sided, stack)
    distance = distance if triangle >= 0 else np.float32(0)
    depth[index, y, x], instance[index, y, x] = distance, surfaces.sheets[triangle, 2]
    light = surfaces.light[0], surfaces.light[1], surfaces.light[2], surfaces.light[3]
    texel, lamp, lift = locate(light, face_in_view(surfaces, triangle, view), eye, ray, distance)
    left, right, layers = fetch(surfaces.texels, texel[0], lamp[0])
    tint = tint_in_view(surfaces, triangle, view)
    colour = blend(_halves(left), _halves(right), _halves(layers), texel[1], lamp[1], lift, tint)
    for channel in range(3):
        rgb[index, y, x, channel] = np.uint8(colour[channel])


_kernel = cuda.jit(fastmath=True)(cast_views)


class CudaRenderer(Renderer):
    def __init__(self, scene: Scene) -> None:
        if not cuda.is_available():
            raise InputError(
                "renderer=cuda needs an NVIDIA GPU and the `cuda` extra. Install both, or set renderer=cpu."
            )
        super().__init__(scene)
        self._arrays = [tuple(cuda.to_device(array) for array in group) for group in (self.bvh, self.surfaces)]
        self._splats = [cuda.to_device(array) for array in self.gaussians or ()]

    def render_on_device(self, views: Views) -> Frames:
        """Frames that stay on the GPU; `torch.as_tensor` wraps them without a copy."""
        rows, shape = cuda.to_device(self._rows(views)), (len(views.positions), views.height, views.width)
        frames = Frames(
            cuda.device_array((*shape, 3), np.uint8),
            cuda.device_array(shape, np.float32),
            cuda.device_array(shape, np.int32),
        )
        for first in range(0, shape[0], _VIEWS_A_LAUNCH):
            part = slice(first, min(first + _VIEWS_A_LAUNCH, shape[0]))
            grid = -(-views.width // _BLOCK), -(-views.height // _BLOCK), part.stop - first
            _kernel[grid, (_BLOCK, _BLOCK, 1)](
                *self._arrays, rows[part], self.one_sided, *(out[part] for out in frames)
            )
        if self._splats:
            spheres, shapes = self._splats
            paint_splats(spheres, shapes, rows, self.scanned, frames.instance, frames.rgb)
        return frames

    def render(self, views: Views) -> Frames:
        on_device: Any = self.render_on_device(views)
        return Frames(*(array.copy_to_host() for array in on_device))

    def rgb(self, views: Views) -> np.ndarray:
        on_device: Any = self.render_on_device(views).rgb
        return on_device.copy_to_host()
