"""Brings splats into the frame of their collision geometry."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from wayforge.contracts.errors import InputError
from wayforge.world.importers.placement import Placement, Up


class Alignment(NamedTuple):
    transform: Path | None = None
    """A file with a 4 x 4 matrix, which is applied first."""
    yaw: float = 0.0
    shift: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """These two are in the scene's frame, and are applied last."""

    def matrix(self, collision: Placement, up: Up | None, metres: float | None) -> np.ndarray:
        """From the splats' file to the scene. Their up axis and scale are the collision file's, unless given."""
        if not np.isfinite([self.yaw, *self.shift]).all():
            raise InputError("--yaw and --shift must be finite numbers.")
        nudge = np.eye(4)
        nudge[:3, :3], nudge[:3, 3] = Rotation.from_rotvec([0, 0, self.yaw]).as_matrix(), self.shift
        placed = Placement(up or collision.up, metres or collision.metres, collision.floor).matrix
        return nudge @ placed @ (_read_similarity(self.transform) if self.transform else np.eye(4))


def _read_similarity(path: Path) -> np.ndarray:
    """Sixteen numbers, row by row, as CloudCompare, MeshLab and numpy write them, or as JSON."""
    try:
        numbers = path.read_text("utf-8-sig").translate(str.maketrans("[],", "   ")).split()
        matrix = np.array(numbers, float).reshape(4, 4)
    except (OSError, ValueError) as error:
        raise InputError(f"its transform {path} cannot be read ({error}). Write 4 rows of 4 numbers.") from error
    if not np.isfinite(matrix).all() or not np.allclose(matrix[3], [0, 0, 0, 1]):
        raise InputError(f"its transform {path} must be finite, and end in the row 0 0 0 1. It may need transposing.")
    stretches = np.linalg.svd(matrix[:3, :3], compute_uv=False)
    if np.linalg.det(matrix[:3, :3]) <= 0 or stretches[0] > 1.01 * stretches[2]:
        raise InputError(f"its transform {path} mirrors or stretches. It may only turn, shift and scale evenly.")
    return matrix
