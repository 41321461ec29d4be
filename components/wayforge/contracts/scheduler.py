"""Merges action chunks by their timestamps, on whichever clock the caller keeps."""

import numpy as np

from wayforge.contracts.frames import compose, wrap
from wayforge.contracts.policy import ActionChunk
from wayforge.contracts.robot import CONTROL_PERIOD


class ChunkScheduler:
    """Answers "where should the robot be next?" from the newest chunk."""

    def __init__(self) -> None:
        self.chunk: ActionChunk | None = None

    def submit(self, chunk: ActionChunk) -> None:
        """Take a chunk, unless it was overtaken by a newer one."""
        if not np.isfinite(chunk.waypoints).all():
            raise ValueError("the policy returned a waypoint that is not finite")
        if self.chunk is None or chunk.time >= self.chunk.time:
            self.chunk = chunk

    def target(self, now: float) -> tuple[np.ndarray, bool] | None:
        """The odometry pose due one period from `now` and its arrive flag; None once the chunk has run out."""
        if self.chunk is None:
            return None
        due, waypoints = (now - self.chunk.time) / CONTROL_PERIOD, self.chunk.waypoints
        if not 0 <= due < len(waypoints):
            return None
        pose, onward = waypoints[int(due)], waypoints[min(int(due) + 1, len(waypoints) - 1)] - waypoints[int(due)]
        onward[2] = wrap(onward[2])
        return compose(self.chunk.origin, pose + due % 1 * onward), bool(self.chunk.arrive[int(due)])
