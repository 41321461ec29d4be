"""What a tracker trains on: edited routes through training scenes, and drills, each in a gait of its own."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from wayforge.contracts.motion import MOTION_RATE, TRACKER_RATE, resample
from wayforge.robots.g1.config import Humanoid
from wayforge.robots.g1.features import SOLE_HEIGHTS, as_cues, landmarks
from wayforge.settings import Settings
from wayforge.tasks.drills import SKILLS, Motion, drill
from wayforge.tasks.site import Site
from wayforge.tasks.surroundings import Surroundings
from wayforge.tasks.traverse import BODY, ROUTES_A_LAYOUT, sample_traversals
from wayforge.training.tracker.clearance import clearances, hull
from wayforge.world.solids import plan_distance

FORMAT_VERSION = 1
BOXES = 32  # around each motion; MuJoCo steps models together only if they are of one size
_NOWHERE = np.array([1e3, 1e3, 0, 0.1, 0.1, 0.1, 0])
_HIGH_STEP = 0.13  # m
_SHARES = {"walk": 1, "turn": 1, "side-step": 1, "crouch": 3, "step over": 7, "squeeze": 1, "roam": 2}
_SPREADS = {"speed": 0.4, "side_speed": 0.4, "turn_rate": 0.4, "step_time": 0.2, "half_width": 0.2, "lift": 0.5}
_SPREADS |= {"com_height": 0.04, "arm_swing": 0.9, "duration": 0.15, "clearance": 0.25, "lean": 0.3, "pitch": 0.1}
_SPREADS |= {"before": 0.15, "beyond": 0.15, "headroom": 0.4}


def practise(source: str, drills: int, robot: Humanoid, rng: np.random.Generator) -> list[Motion]:
    """One layout of routes in a scene, and some drills."""
    site, shares = Site(source, BODY), np.array([_SHARES[skill] for skill in SKILLS])
    routes = (
        Surroundings(site, one) for one in sample_traversals(site, range(ROUTES_A_LAYOUT), int(rng.integers(2**31)))
    )
    skills = (SKILLS[index] for index in rng.choice(len(SKILLS), drills, p=shares / shares.sum()))
    return [
        *(Motion(around.reference(_restyled(robot, rng)).frames, around.boxes) for around in routes),
        *(drill(skill, _restyled(robot, rng), rng) for skill in skills),
    ]


def _restyled(robot: Humanoid, rng: np.random.Generator) -> Humanoid:
    """A tracker that saw one gait alone would walk that gait, whatever it was asked."""
    return _scattered(robot, rng) if rng.random() < 0.6 else robot


def _scattered[Tuned: Settings](settings: Tuned, rng: np.random.Generator) -> Tuned:
    changes = {name: _scattered(value, rng) for name, value in settings if isinstance(value, Settings)}
    changes |= {name: value * (1 + _SPREADS[name] * rng.uniform(-1, 1)) for name, value in settings if name in _SPREADS}
    return settings.model_copy(update=changes)


def save_motions(motions: Sequence[Motion], path: Path) -> None:
    np.savez(
        path,
        format_version=FORMAT_VERSION,
        frames=np.vstack([motion.frames for motion in motions]).astype(np.float32),
        lengths=[len(motion.frames) for motion in motions],
        boxes=[_nearest_boxes(motion) for motion in motions],
    )


def _nearest_boxes(motion: Motion) -> np.ndarray:
    gaps = [plan_distance(box[None], motion.frames[::5, :2], 1.0).min() for box in motion.boxes]
    nearest = motion.boxes[np.argsort(gaps)[:BOXES]]
    return np.vstack([nearest, np.tile(_NOWHERE, (BOXES - len(nearest), 1))])


class Library:
    """Motions end to end, at `TRACKER_RATE`. A row is a moment of one of them."""

    def __init__(self, files: Iterable[Path], mjcf: str | None) -> None:
        motions, boxes = [], []
        for file in files:
            with np.load(file) as stored:
                motions += np.split(stored["frames"].astype(float), np.cumsum(stored["lengths"])[:-1])
                boxes += list(stored["boxes"])
        motions = [resample(own, np.arange(0, len(own) / MOTION_RATE, 1 / TRACKER_RATE)) for own in motions]
        self.mjcf, self.frames, self.boxes = mjcf, np.vstack(motions), np.array(boxes)
        self.cues, lengths = as_cues(landmarks(mjcf), self.frames), np.array([len(own) for own in motions])
        self.owners, self.lasts = np.arange(len(motions)).repeat(lengths), np.cumsum(lengths) - 1
        self.gaps = clearances(hull(mjcf), self.frames, self.boxes, self.owners)
        rows, lifted = np.arange(len(self.frames)), self.cues[:, SOLE_HEIGHTS].max(1) > _HIGH_STEP
        self.crossings = np.flatnonzero(lifted & ~np.roll(lifted, 1))
        """The rows at which a foot rises over a bar."""
        self.firsts = self.lasts - lengths + 1
        weights = 1 + 3 * (self.gaps[np.minimum(rows + 2 * TRACKER_RATE, self.lasts[self.owners])] < 0.15)
        weights[self.firsts] = 100  # a robot's first steps are from rest
        self._chances = np.cumsum(weights * (self.gaps > 0.01))

    def draw_starts(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Rows, and most often those shortly before a tight place."""
        return np.searchsorted(self._chances, rng.integers(self._chances[-1], size=count), "right")
