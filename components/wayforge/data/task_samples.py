"""Inputs and labels from a multitask dataset, with the noise of ABot-N1 4.2.2."""

import numpy as np

from wayforge.contracts.language import PLANAR_TASKS, mirrored
from wayforge.contracts.robot import REASON_PERIOD
from wayforge.data.noise import Noise
from wayforge.data.reader import Frames
from wayforge.data.samples import Samples
from wayforge.models.slow_fast.answers import Answers
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.slow_fast.inputs import FastInput, SlowInput, fast_text, leg_memory, slow_text
from wayforge.rollout.labels import Sighting, word_code

_LATE, _EARLY = 0.2, 0.2  # the shares of prompts whose step was left too late, and, where it is nearly done, too soon
_MISLED = 0.4  # the share of targets in sight that are remembered about where the driver was heading, rightly or not


def samples_of(
    frames: Frames, rows: np.ndarray, model: SlowFastConfig, noise: Noise, rng: np.random.Generator
) -> Samples:
    return (TaskSamples if frames.description.task == "multitask" else Samples)(frames, rows, model, noise, rng)


def fast_upsampling(frames: Frames) -> np.ndarray:
    """The way to a shop teaches only reading, and that only at its start, where signs are in full view."""
    if frames.description.task != "multitask":
        return np.ones(len(frames))
    shopping = frames["task.kind"] == PLANAR_TASKS.index("poi")
    return np.select([shopping & (frames["frame_index"] < 5), shopping], [2, 0.2], 1.0)


def slow_upsampling(frames: Frames) -> np.ndarray:
    """First looks, at which a target must be picked out, and routes' endings count for more."""
    if frames.description.task != "multitask":
        return np.ones(len(frames))
    kind, seen = frames["task.kind"], frames["target.sighting"] == Sighting.SEEN
    first, route = frames["frame_index"] == 0, kind == PLANAR_TASKS.index("instruction")
    return np.select([first & (kind > 0), route, kind == PLANAR_TASKS.index("poi")], [4, 1.5 + seen, 0.7 + seen], 1.0)


class TaskSamples(Samples):
    def slow(self) -> tuple[SlowInput, Answers]:
        (given, answers), frames, rows, rng = super().slow(), self.frames, self.rows, self.rng
        previous, sighting = frames.earlier(rows, np.array(REASON_PERIOD)), frames["target.sighting"][rows]
        target = self.noise.target.corrupt(self.noise.target.corrupt(self._target(previous), rng), rng)
        misled = (sighting == Sighting.SEEN) & (rng.random(len(rows)) < _MISLED)
        heading = self.noise.slow_prior.corrupt(self.rig.ground_points(frames["affordance.intent"][previous]), rng)
        target = np.where(misled[:, None] & ~self._is("instruction")[:, None], heading, target)
        target = self._carry(target, previous) + 0 * given.prior
        steps, legs = self._progress()
        told = zip(self._tasks, self._said(), steps.tolist(), strict=True)
        given = given._replace(
            goal=np.where(self._is("point")[:, None], given.goal, target),
            tasks=self._tasks.tolist(),
            texts=[slow_text(*own, self.model.slow.steps_shown) for own in told],
            legs=legs * self._sides[:, None],
        )
        pixels = self._mirror_pixels(frames["target.pixel"][rows]) + 0 * self._target(rows)[:, :1]
        reasoning = np.array(self._mirror_texts(frames["task.reasoning"][rows]), object)
        return given, Answers(
            answers.pixel, pixels, sighting == Sighting.ABSENT, frames["task.step"][rows] > steps, reasoning
        )

    def fast(self, with_reference: bool) -> tuple[FastInput, dict[str, np.ndarray]]:
        """Only the slow system learns to go to shops, and to say that something is absent."""
        (given, labels), frames, rows = super().fast(with_reference), self.frames, self.rows
        return given, labels | {
            "action": np.dstack([labels["action"], frames["action.clear"][rows]]),
            "acting": (~self._is("poi") & (frames["target.sighting"][rows] != Sighting.ABSENT)).astype(np.float32),
            "words": self.strips("world.words"),
        }

    def focus(self) -> np.ndarray:
        """[B, 3]: the pixel that each row's words refer to; unseen if they refer to none, and NaN without words."""
        return np.where(self._is("point")[:, None], np.nan, self._mirror_pixels(self.frames["world.focus"][self.rows]))

    @property
    def _tasks(self) -> np.ndarray:
        return np.array(PLANAR_TASKS)[self.frames["task.kind"][self.rows]]

    def _is(self, task: str) -> np.ndarray:
        return self._tasks == task

    def _mirrorable(self) -> np.ndarray:
        return ~self._is("poi") & ~(self.frames["world.words"][self.rows] == word_code("sign")).any((1, 2, 3))

    def _remembers(self) -> np.ndarray:
        """A robot lacks a memory only at the start. Later views without one would teach it to take what is nearest."""
        sighting, late = self.frames["target.sighting"][self.rows], self.frames["frame_index"][self.rows] > 2
        seeking = ~self._is("point") & ~self._is("instruction") & (late | (sighting != Sighting.SEEN))
        return (super()._remembers() | seeking) & (sighting != Sighting.ABSENT)

    def _guided(self, given: FastInput, decided: np.ndarray) -> FastInput:
        frames, count = self.frames, len(self.rows)
        no_target, no_reasoning = (self.rng.random((2, count)) < self.noise.no_pixel) & self._is("object")
        target = self._carry(self.noise.target.corrupt(self._target(decided), self.rng), decided)
        target[no_target] = np.nan
        reasoning = self._mirror_texts(np.where(no_reasoning, "", frames["task.reasoning"][decided]))
        told = zip(self._tasks, self._said(), frames["task.step"][decided].tolist(), reasoning, strict=True)
        return given._replace(
            goal=np.where(self._is("point")[:, None], given.goal, target), texts=[fast_text(*own) for own in told]
        )

    def _target(self, rows: np.ndarray) -> np.ndarray:
        named = np.isin(self.frames["target.sighting"][rows], (Sighting.REMEMBERED, Sighting.SEEN))
        return np.where(named[:, None], self.frames["target.point"][rows], np.nan)

    def _said(self) -> list[str]:
        return self._mirror_texts([self.frames.instructions[own] for own in self.frames["task_index"][self.rows]])

    def _mirror_texts(self, texts: list[str] | np.ndarray) -> list[str]:
        return [mirrored(text) if flipped else text for text, flipped in zip(texts, self._flipped, strict=True)]

    def _progress(self) -> tuple[np.ndarray, np.ndarray]:
        """The step that the previous decision left each route at, and its `leg_memory`."""
        frames, rows, rng, count = self.frames, self.rows, self.rng, len(self.rows)
        step, began, odometry = frames["task.step"], frames.step_began, frames["observation.state"]
        last = frames.earlier(rows, REASON_PERIOD * (1 + (rng.random(count) < _LATE)))
        soon = np.minimum(rows + 1, len(frames) - 1)
        early = (step[soon] > step[last]) & (frames["frame_index"][last] > 0) & (rng.random(count) < _EARLY)

        def noticed(first: np.ndarray) -> np.ndarray:  # a decision falls on every second row
            return np.minimum(first + rng.integers(2, size=count) * (frames["frame_index"][first] > 0), last)

        now = noticed(began[last])
        before = np.where(step[last] > 0, noticed(began[np.maximum(began[last] - 1, 0)]), now)
        now, before = np.where(early, last, now), np.where(early, now, before)
        return step[last] + early, leg_memory(odometry[rows], odometry[now], odometry[before])
