"""POI goal (ABot-N1 4.2.2 and 5.2): read a shop's sign and stop within 2 m of its entrance, or say it is absent."""

import math
from functools import cached_property

import numpy as np

from wayforge.contracts.frames import bearing, to_body, to_world
from wayforge.contracts.robot import HORIZON
from wayforge.tasks.expert import NO_EYES, Expert
from wayforge.tasks.naming import pick
from wayforge.tasks.site import END_GAP, Site
from wayforge.tasks.task import Cue, Ending, Episode, Task, geodesic, new_episode, reached, refused, stand
from wayforge.world.procedural.signs import TAUGHT, UNTAUGHT
from wayforge.world.scene import Shop

SUCCESS_RADIUS = 2.0
LETTER = 0.095  # rad: the least height of a sign's letters at the start
_NEAREST, _ASKEW, _DOORSTEP = 5.0, 0.8, 0.7  # m from the entrance; rad off the sign's normal; m before the door
_BENEATH = 3.3  # m from the front within which a sign is above the cameras
_ASKS = "Go to {}.", "Find {}.", "Walk to the entrance of {}.", "Take me to {}.", "Go to the shop called {}."


def _frame(shop: Shop) -> np.ndarray:
    """The middle of its entrance, facing the street."""
    left, right = np.reshape(shop.entrance, (2, 2))
    return np.array([*(left + right) / 2, bearing(right - left) - np.pi / 2])


def _readable(shop: Shop, pose: np.ndarray, seen: np.ndarray) -> bool:
    here, there = to_body(_frame(shop), pose), to_body(pose, _frame(shop))
    near = _NEAREST <= np.hypot(*here) <= shop.letter_height / LETTER
    return bool(
        near and abs(bearing(here)) < _ASKEW and abs(bearing(there)) < 2.0 and seen[shop.sign] > PoiGoal.legible
    )


class PoiGoal(Task):
    target_spread, legible = 1.0, 0.035

    @classmethod
    def unsuited(cls, site: Site, case: str) -> str:
        return "" if site.scene.shops else "shops"

    @classmethod
    def attempt(cls, site: Site, case: str, number: int, rng: np.random.Generator) -> Episode | None:
        """Other signs must be readable too, where the scene has any, so that the nearest door is no answer."""
        shops = site.scene.shops
        choices = [shop for shop in shops if (shop.name in UNTAUGHT) == (case == "poi/unseen")]
        if not choices:
            return None
        shop = choices[rng.integers(len(choices))]
        start = stand(site, rng, _frame(shop), (_NEAREST, shop.letter_height / LETTER))
        if start is None or not _readable(shop, start, np.ones(len(site.scene.objects))):
            return None
        seen, goal = site.glimpse(start), to_world(_frame(shop), np.array([site.body.radius + _DOORSTEP, 0]))
        others = [own.name for own in shops if own is not shop and _readable(own, start, seen)]
        if not _readable(shop, start, seen) or site.grid.clearance(goal[None])[0] < site.body.radius + END_GAP:
            return None
        if not site.grid.sweeps_clear(start, goal, 0) or (not others and rng.random() < 0.9):
            return None
        missing = [name for name in TAUGHT if all(own.name.upper() != name for own in shops)]
        if case == "poi/absent" and not missing:
            return None
        ask, other = pick(_ASKS, rng), pick(others or [own.name for own in shops if own is not shop] or missing, rng)
        name = pick(missing, rng) if case == "poi/absent" else shop.name
        length = geodesic(site, start, goal)
        return new_episode(
            site, case, start, goal, length, rng, ask.format(name), ask.format(other), shop=shops.index(shop)
        )

    @cached_property
    def expert(self) -> Expert:
        return Expert(self.site, np.array(self.episode.goal), self.episode.geodesic + 4)

    def advise(self, pose: np.ndarray, eyes: np.ndarray = NO_EYES) -> tuple[np.ndarray, np.ndarray]:
        waypoints, point = super().advise(pose, eyes)
        return np.tile([0, 0, 0, 1.0], (HORIZON, 1)) if self.cue(pose).absent else waypoints, point

    def cue(self, pose: np.ndarray) -> Cue:
        if self.episode.case == "poi/absent":
            return Cue(absent=True)
        shop = self.site.scene.shops[self.facts["shop"]]
        sign, (ahead, aside) = self.site.scene.objects[shop.sign], to_body(_frame(shop), pose)
        readable = ahead > max(_BENEATH, abs(aside) / 2)
        return Cue(np.array(self.episode.goal), shop.sign if readable else -1, np.reshape(sign.bounds, (2, 2)).mean(0))

    def teachable(self, pose: np.ndarray) -> bool:
        return math.dist(pose[:2], self.episode.goal) < self.episode.geodesic + 2

    def judge(self, ending: Ending) -> dict:
        if self.episode.case == "poi/absent":
            return refused(ending)
        shop = self.site.scene.shops[self.facts["shop"]]
        ahead, aside = to_body(_frame(shop), ending.poses).T
        beyond = (np.abs(aside) - math.dist(shop.entrance[:2], shop.entrance[2:]) / 2).clip(0)
        return reached(np.hypot(ahead, beyond), ending.stopped and not ending.said_absent, SUCCESS_RADIUS)


TASK = PoiGoal
