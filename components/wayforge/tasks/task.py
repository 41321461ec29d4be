"""What a task of the planar robot is: it draws episodes, gives the expert and the labels, and judges the outcome."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from wayforge.contracts.frames import to_world
from wayforge.contracts.robot import CONTROL_PERIOD
from wayforge.planning.astar import plan_route, route_length
from wayforge.planning.field import SPACING
from wayforge.tasks.expert import NO_EYES, Expert
from wayforge.tasks.site import END_GAP, Site
from wayforge.world import signals
from wayforge.world.procedural import people
from wayforge.world.procedural.people import Person

IN_SIGHT = 0.004  # steradians: about 4 by 4 pixels of a 192-pixel view
_TRESPASS = 2.0  # m on prohibited ground that count as one more violation
_KERB = 0.3  # m before a crosswalk at which the robot's front waits
_NO_POINT = np.full(2, np.nan)
_TRIES = 60


@dataclass(frozen=True)
class Episode:
    scene: str
    start: tuple[float, float, float]
    goal: tuple[float, float]
    """Where the expert ends."""
    geodesic: float
    seed: int
    case: str = "point"
    instruction: str = ""
    other: str = ""
    """An instruction for another goal, as a control."""
    facts: dict[str, Any] = field(default_factory=dict, hash=False)
    """The task's own, as plain JSON."""


class Cue(NamedTuple):
    """What the slow system should know at one moment. Points are [2] in the world, or NaN."""

    target: np.ndarray = _NO_POINT
    subject: int | None = None
    """The instance that must be in sight for the target to be recognised; -1 if it cannot be from here."""
    focus: np.ndarray = _NO_POINT
    """What the words refer to."""
    step: int = 0
    absent: bool = False


class Ending(NamedTuple):
    poses: np.ndarray
    stopped: bool
    contact: bool
    said_absent: bool


class Task(ABC):
    """One episode's truth, which only its expert and its judge may read."""

    target_spread: ClassVar[float] = 0.5
    """Metres from the true target at which GRPO's reward for a target pixel has fallen to 1/e."""
    legible: ClassVar[float] = IN_SIGHT
    """Steradians that `Cue.subject` must fill."""
    remembers: ClassVar[bool] = True
    """Once seen, the target is named even while it is hidden."""
    wanders: ClassVar[bool] = False
    """Demonstrations may first take a wrong turn."""

    def __init__(self, site: Site, episode: Episode) -> None:
        self.site, self.episode, self.facts = site, episode, episode.facts
        self.clock = episode.seed % 1000 / 1000 * signals.CYCLE
        self.violations, self._trespassed, self._place = 0, 0.0, np.array(episode.start[:2])
        self.people: list[Person] = []
        self.crowd = np.zeros((0, 4))
        """Each person's x, y, yaw and metres walked."""

    @classmethod
    @abstractmethod
    def attempt(cls, site: Site, case: str, number: int, rng: np.random.Generator) -> Episode | None:
        """One try at drawing an episode."""

    @classmethod
    def unsuited(cls, site: Site, case: str) -> str:
        """What the scene lacks for a case, if anything."""
        return ""

    @classmethod
    def sample(cls, site: Site, case: str, number: int, seed: int) -> Episode | None:
        """It depends on the scene's content, `seed` and its number alone."""
        if cls.unsuited(site, case) or not len(site.spots):
            return None
        rng = np.random.default_rng([seed, number, len(site.spots), *case.encode()])
        return next(filter(None, (cls.attempt(site, case, number, rng) for _ in range(_TRIES))), None)

    @abstractmethod
    def judge(self, ending: Ending) -> dict:
        """`sr`, `osr`, `ne` and the task's own figures. Contact and violations are counted apart."""

    @property
    def told(self) -> np.ndarray:
        """The coordinate that the policy is given."""
        return _NO_POINT

    @property
    def over(self) -> bool:
        return False

    @property
    def lawful(self) -> bool:
        return self.violations < (3 if self.site.scene.outdoors else 1)

    @cached_property
    def expert(self) -> Expert:
        return Expert(self.site, np.array(self.episode.goal))

    def advise(self, pose: np.ndarray, eyes: np.ndarray = NO_EYES) -> tuple[np.ndarray, np.ndarray]:
        """As `Expert.advise`. It waits at the kerb while a signal is red."""
        route, arrives = self.expert.route(pose, self.expert.look_ahead)
        most = np.inf
        for crosswalk in self.site.scene.crosswalks:
            red = signals.red_for(crosswalk, self.clock) >= 0
            if red and not signals.within(crosswalk, pose) and signals.within(crosswalk, route).any():
                most = min(most, signals.within(crosswalk, route, self.site.body.radius + _KERB).argmax() * SPACING)
        return self.expert.along(pose, route, arrives, eyes, most)

    def cue(self, pose: np.ndarray) -> Cue:
        return Cue()

    def teachable(self, pose: np.ndarray) -> bool:
        """Whether a robot could work out the expert's advice here from what it has seen and been told."""
        return True

    def reasoning(self, pose: np.ndarray, point: np.ndarray, in_sight: bool) -> str:
        """Free text for the slow system to write, from a pose and its body-frame affordance point."""
        return ""

    def advance(self, pose: np.ndarray) -> None:
        """One control period has passed, and the robot is now at `pose`."""
        self.clock += CONTROL_PERIOD
        for crosswalk in self.site.scene.crosswalks:
            if signals.red_for(crosswalk, self.clock) > signals.GRACE and signals.within(crosswalk, pose):
                self.violations += not signals.within(crosswalk, self._place) and not self._trespassed
        if self.site.grid.solid is not self.site.grid and not self.site.grid.clearance(pose[None, :2])[0]:
            before, self._trespassed = self._trespassed, self._trespassed + math.dist(pose[:2], self._place)
            self.violations += math.ceil(self._trespassed / _TRESPASS) - math.ceil(before / _TRESPASS)
        else:
            self._trespassed = 0.0
        self._place = pose[:2]

    def gaps(self, points: np.ndarray) -> np.ndarray:
        """Metres from the side of a robot at each point [N, 2] to the nearest person."""
        apart = np.linalg.norm(points[:, None] - self.crowd[:, :2], axis=-1)
        return apart.min(1, initial=np.inf) - people.RADIUS - self.site.body.radius


def reached(distances: np.ndarray, stopped: bool, radius: float) -> dict:
    """The verdict on a task whose aim is to stop within `radius`, from the distance at each step."""
    return {
        "sr": bool(stopped and distances[-1] <= radius),
        "osr": bool(distances.min() <= radius),
        "ne": float(distances[-1]),
    }


def refused(ending: Ending) -> dict:
    """The verdict where nothing is there to find."""
    return {"sr": ending.stopped and ending.said_absent, "osr": ending.said_absent, "ne": 0.0}


def stand(
    site: Site, rng: np.random.Generator, near: np.ndarray | None = None, within: tuple[float, float] = (0, 0)
) -> np.ndarray | None:
    """A pose with a random heading; anywhere, or at a distance `within` a range from a point."""
    if near is None:
        return np.array([*site.spots[rng.integers(len(site.spots))], rng.uniform(-np.pi, np.pi)])
    places = to_world(
        np.array([*near[:2], 0]) + rng.uniform(-np.pi, np.pi, (32, 1)) * [0, 0, 1],
        rng.uniform(*within, (32, 1)) * [1, 0],
    )
    roomy = places[(site.grid.clearance(places) > site.body.radius + END_GAP) & site.holds(places)]
    return np.array([*roomy[0], rng.uniform(-np.pi, np.pi)]) if len(roomy) else None


def geodesic(site: Site, start: np.ndarray, goal: np.ndarray) -> float:
    return route_length(plan_route(site.grid, start[:2], goal[:2], site.body.radius))


def new_episode(
    site: Site, case: str, start: np.ndarray, goal: np.ndarray, length: float, rng: np.random.Generator,
    instruction: str, other: str = "", **facts: Any,
) -> Episode:  # fmt: skip
    (x, y, yaw), (east, north) = start.tolist(), goal[:2].tolist()
    seed = int(rng.integers(2**31))
    return Episode(site.source, (x, y, yaw), (east, north), float(length), seed, case, instruction, other, facts)
