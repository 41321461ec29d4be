"""Merges action chunks by their timestamps, on whichever clock the caller keeps."""

import numpy as np

from wayforge.contracts.frames import compose
from wayforge.contracts.policy import ActionChunk
from wayforge.contracts.robot import CONTROL_PERIOD


class ChunkScheduler:
    """Answers "where should the robot be next?" from the newest chunk."""

    def __init__(self) -> None:
        self._chunk: ActionChunk | None = None

    def submit(self, chunk: ActionChunk) -> None:
        """Take a chunk, unless it was overtaken by a newer one."""
        if not np.isfinite(chunk.waypoints).all():
            raise ValueError("the policy returned a waypoint that is not finite")
        if self._chunk is None or chunk.time >= self._chunk.time:
            self._chunk = chunk

    def target(self, now: float) -> tuple[np.ndarray, bool] | None:
        """The odometry pose due one period from `now` and its arrive flag; None once the chunk has run out."""
        if self._chunk is None:
            return None
        due = round((now - self._chunk.time) / CONTROL_PERIOD)
        if not 0 <= due < len(self._chunk.waypoints):
            return None
        return compose(self._chunk.origin, self._chunk.waypoints[due]), bool(self._chunk.arrive[due])
