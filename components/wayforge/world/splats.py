"""3-D Gaussians (Kerbl et al., 2023): what cameras see of a scanned scene."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

SPLAT_ARRAYS = ("positions", "rotations", "scales", "colours", "opacities")


@dataclass(frozen=True, eq=False)
class Splats:
    positions: np.ndarray
    """[N, 3] float64."""
    rotations: np.ndarray
    """[N, 4] wxyz."""
    scales: np.ndarray
    """[N, 3]: standard deviations, in metres."""
    colours: np.ndarray
    """[N, 3]: 1 is white, and the same from every side."""
    opacities: np.ndarray
    """[N]."""
    scanned_objects: int = 0
    """The scene's objects from this number on were added later, so they are drawn from their triangles."""

    def moved(self, matrix: np.ndarray) -> "Splats":
        """Under a similarity [4, 4]."""
        scale = float(np.cbrt(np.linalg.det(matrix[:3, :3])))
        turned = Rotation.from_matrix(matrix[:3, :3] / scale) * Rotation.from_quat(self.rotations, scalar_first=True)
        return replace(
            self,
            positions=self.positions @ matrix[:3, :3].T + matrix[:3, 3],
            rotations=turned.as_quat(scalar_first=True).astype(np.float32),
            scales=self.scales * scale,
        )

    def solid_between(self, low: float, high: float) -> np.ndarray:
        """[N]: which are centred between two heights, and opaque enough to be a surface and not haze."""
        return (self.opacities > 0.3) & (self.positions[:, 2] > low) & (self.positions[:, 2] < high)
