"""What a real camera does to a clean picture."""

import numpy as np
from scipy import ndimage


def degraded(
    views: np.ndarray, blur: float, exposure: float, grain: float, seed: list[int] | np.random.Generator
) -> np.ndarray:
    """Views [..., H, W, 3] with Gaussian blur in pixels, a factor on brightness, and noise in grey levels."""
    if not blur and not grain and exposure == 1:
        return views
    light = ndimage.gaussian_filter(views.astype(np.float32), blur, axes=(-3, -2)) * np.float32(exposure)
    if grain:
        light += np.float32(grain) * np.random.default_rng(seed).standard_normal(views.shape, np.float32)
    return np.rint(light).clip(0, 255).astype(np.uint8)
