"""Turns recorded frames into each system's inputs and labels."""

import numpy as np

from wayforge.contracts.cameras import UNSEEN
from wayforge.contracts.frames import between, to_body, to_world
from wayforge.contracts.robot import REASON_PERIOD
from wayforge.data.noise import Noise, drift_goals
from wayforge.data.reader import Frames, flipped
from wayforge.models.slow_fast.answers import Answers
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.slow_fast.inputs import FastInput, SlowInput
from wayforge.render.degradation import degraded


class Samples:
    """A batch of rows, half of them seen in a mirror if `noise` asks for it."""

    def __init__(
        self, frames: Frames, rows: np.ndarray, model: SlowFastConfig, noise: Noise, rng: np.random.Generator
    ) -> None:
        self.frames, self.rows, self.model, self.noise, self.rng = frames, rows, model, noise, rng
        self.rig = frames.rig
        self._flipped = (
            (rng.random(len(rows)) < 0.5) & noise.mirror & (self.rig.mirror is not None) & self._mirrorable()
        )
        self._twins = np.arange(len(self.rig.cameras)) if self.rig.mirror is None else self.rig.mirror
        self._sides = np.column_stack([np.ones(len(rows)), 1 - 2 * self._flipped])

    def slow(self) -> tuple[SlowInput, Answers]:
        frames, rows, rng = self.frames, self.rows, self.rng
        previous = frames.earlier(rows, np.array(REASON_PERIOD))
        # The prior is what the driver meant to do, which after a wrong turn is not what the expert advises.
        prior = self.noise.slow_prior.corrupt(self.rig.ground_points(frames["affordance.intent"][previous]), rng)
        remembers = (previous < rows) & self._remembers()
        passed = frames["observation.state"][self._before(self.model.trail)]
        given = SlowInput(
            self._views(rows),
            drift_goals(frames["observation.goal"][rows], self.noise.goal, rng) * self._sides,
            np.where(remembers[:, None], self._carry(prior, previous), np.nan),
            to_body(frames["observation.state"][rows, None], passed) * self._sides[:, None],
            self._history(remembers),
        )
        return given, Answers.of(self._mirror_pixels(frames["affordance.pixel"][rows]))

    def fast(self, with_reference: bool) -> tuple[FastInput, dict[str, np.ndarray]]:
        """The inputs, and the labels that `FastSystem.forward` takes."""
        frames, rows, rng = self.frames, self.rows, self.rng
        decided = frames.earlier(rows, rng.uniform(0, self.noise.staleness, len(rows)))
        exact = frames["affordance.pixel"][decided]
        pixel = self.rig.pixels_of(self.noise.fast_pixel.corrupt(self.rig.ground_points(exact), rng))
        pixel = np.where(exact[:, :1] == UNSEEN, exact, pixel)
        pixel[rng.random(len(rows)) < self.noise.no_pixel] = np.nan
        given = FastInput(
            self._views(rows),
            frames["observation.goal"][rows] * self._sides,
            self._mirror_pixels(pixel),
            self._carry(self.rig.ground_points(pixel), decided),
            self._views(decided) if with_reference else None,
            self._history(np.ones(len(rows), bool)) if with_reference else None,
        )
        if ages := self.model.fast.memory:
            earlier, odometry = frames.earlier(rows[:, None], np.array(ages)), frames["observation.state"]
            given = given._replace(
                recent=np.stack([self._views(own)[:, self.rig.front] for own in earlier.T], 1),
                passed=between(odometry[rows, None], odometry[earlier]) * self._sides[:, None, [0, 1, 1]],
            )
        action = frames["action"][rows]
        action[self._flipped, :, 1:3] *= -1
        return self._guided(given, decided), {"action": action, "ranges": self.strips("world.ranges")}

    def strips(self, column: str) -> np.ndarray:
        """[B, V, RANGE_COLUMNS, ...]: a label of each strip of the views."""
        labels = self.frames[column][self.rows]
        labels[self._flipped] = labels[self._flipped][:, self._twins, ::-1]
        return labels

    def _mirrorable(self) -> np.ndarray | bool:
        return True

    def _remembers(self) -> np.ndarray:
        return self.rng.random(len(self.rows)) >= self.noise.no_history

    def _guided(self, given: FastInput, decided: np.ndarray) -> FastInput:
        return given

    def _before(self, decisions_ago: tuple[int, ...]) -> np.ndarray:
        return self.frames.earlier(self.rows[:, None], np.array(decisions_ago) * REASON_PERIOD)

    def _carry(self, points: np.ndarray, seen_at: np.ndarray) -> np.ndarray:
        odometry = self.frames["observation.state"]
        return to_body(odometry[self.rows], to_world(odometry[seen_at], points)) * self._sides

    def _views(self, rows: np.ndarray) -> np.ndarray:
        images = self.frames.images(rows)
        images[self._flipped] = flipped(images[self._flipped][:, self._twins])
        noise, rng = self.noise, self.rng
        for row in np.flatnonzero(rng.random(len(rows)) < noise.degraded) if noise.degraded else ():
            blur, stops, grain = rng.uniform((0, -1, 0), (noise.blur, 1, noise.grain))
            images[row] = degraded(images[row], blur, noise.exposure**stops, grain, rng)
        return images

    def _history(self, wanted: np.ndarray) -> np.ndarray:
        rows = self._before(self.model.history)
        images = np.zeros((*rows.shape, self.rig.height, self.rig.width, 3), np.uint8)
        plain, turned = wanted & ~self._flipped, wanted & self._flipped
        images[plain] = self.frames.images(rows[plain], [self.rig.front])[:, :, 0]
        images[turned] = flipped(self.frames.images(rows[turned], [self._twins[self.rig.front]])[:, :, 0])
        return images

    def _mirror_pixels(self, pixels: np.ndarray) -> np.ndarray:
        view = pixels[:, 0]
        twin = np.where(view >= 0, self._twins[np.nan_to_num(view).astype(int)], view)
        return np.where(self._flipped[:, None], np.column_stack([twin, 1 - pixels[:, 1], pixels[:, 2]]), pixels)
