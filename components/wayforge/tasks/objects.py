"""Object goal (ABot-N1 4.2.2 and 6.1.2): find a thing by category, attribute or relation, and stop within 1 m."""

from functools import cached_property

import numpy as np

from wayforge.contracts.frames import bearing, to_body
from wayforge.planning.field import CostField
from wayforge.tasks import naming
from wayforge.tasks.expert import Expert
from wayforge.tasks.naming import called, gap_between, gap_to, nearest_on, speakable
from wayforge.tasks.site import Site
from wayforge.tasks.task import IN_SIGHT, Cue, Ending, Episode, Task, geodesic, new_episode, reached, stand
from wayforge.world.scene import Named

SUCCESS_RADIUS = 1.0  # m from the robot's centre to the object's outline
_STANDOFF, _NEXT_TO = 0.35, 0.8  # m between the robot's side and the object; and between neighbours
_RANGES = {"object": (2.5, 8.0), "object/hidden": (3.0, 12.0)}  # m of geodesic
_PLAIN = 4 * IN_SIGHT
_ASKS = "Find the {}.", "Go to the {}.", "Walk to the {}.", "Look for the {}.", "Take me to the {}."
_WHERE = "ahead", "ahead to the {}", "to the {}", "behind to the {}", "behind"
_MOVES = "go straight", "bear {}", "turn {}", "turn sharply {}", "turn around"


class ObjectGoal(Task):
    @classmethod
    def unsuited(cls, site: Site, case: str) -> str:
        return "" if any(map(speakable, site.scene.objects)) else "named objects"

    @classmethod
    def attempt(cls, site: Site, case: str, number: int, rng: np.random.Generator) -> Episode | None:
        objects, start, (least, most) = site.scene.objects, stand(site, rng), _RANGES[case]
        assert start is not None
        seen, gaps = site.glimpse(start), np.array([gap_to(item, start) for item in objects])
        named = np.array([speakable(item) for item in objects]) & (gaps > 0.7 * least) & (gaps < most)
        plain = np.flatnonzero(named & (seen > _PLAIN))
        choices = plain if case == "object" else np.flatnonzero(named & (seen == 0))
        if not len(choices):
            return None
        subject, group = int(rng.choice(choices)), ("category", "attribute", "relation")[number % 3]
        words, matches = _describe(objects, subject, group)
        if not words and rng.random() < 0.2:  # a scene may have no colours, or no neighbours
            words, matches = _describe(objects, subject, group := "category")
        rivals = [own for own in matches if own != subject]
        if not words or (gaps[rivals] < gaps[subject] + 1).any() or (case != "object" and seen[matches].any()):
            return None
        places, costs = CostField(site.grid, start[:2], site.body.radius, 0, most + 1).nodes()
        beside = np.abs(gap_to(objects[subject], places) - site.body.radius - _STANDOFF) < 0.08
        beside &= site.grid.clearance(places) > site.body.radius + 0.12
        nearest_first = places[beside][np.argsort(costs[beside])][::3]
        place = next((own for own in nearest_first if _unwalled(site, objects[subject], own)), None)
        if place is None:
            return None
        length = geodesic(site, start, place)
        if not least <= length <= most or (case == "object" and length > 1.5 * gaps[subject]):
            return None
        others = [
            own for own in plain.tolist() if all(gap_between(objects[own], objects[one]) > 1.5 for one in matches)
        ]
        others = others or [own for own, item in enumerate(objects) if speakable(item) and own not in matches]
        other = called(objects[rng.choice(others)]) if others else "piano"
        ask = naming.pick(_ASKS, rng)
        facts = {"subject": subject, "matches": matches, "group": group}
        return new_episode(site, case, start, place, length, rng, ask.format(words), ask.format(other), **facts)

    @cached_property
    def expert(self) -> Expert:
        return Expert(self.site, np.array(self.episode.goal), self.episode.geodesic + 6)

    @cached_property
    def _item(self) -> Named:
        return self.site.scene.objects[self.facts["subject"]]

    def cue(self, pose: np.ndarray) -> Cue:
        foot = nearest_on(self._item, np.array(self.episode.goal))
        return Cue(foot, self.facts["subject"], foot)

    def reasoning(self, pose: np.ndarray, point: np.ndarray, in_sight: bool) -> str:
        return two_blocks(to_body(pose, self.cue(pose).target) if in_sight else None, point, self._neighbour)

    @cached_property
    def _neighbour(self) -> str:
        return _neighbour(self.site.scene.objects, self._item)

    def judge(self, ending: Ending) -> dict:
        """Any object that fits the words will do, unless a wall is between. DTG is the distance to the nearest."""
        items, end = [self.site.scene.objects[own] for own in self.facts["matches"]], ending.poses[-1, :2]
        gaps = np.array([gap_to(item, ending.poses) for item in items])
        verdict = reached(gaps.min(0), ending.stopped, SUCCESS_RADIUS)
        near = any(
            _unwalled(self.site, item, end)
            for item, gap in zip(items, gaps[:, -1], strict=True)
            if gap <= SUCCESS_RADIUS
        )
        return verdict | {"sr": verdict["sr"] and near, "dtg": verdict["ne"]}


def two_blocks(foot: np.ndarray | None, point: np.ndarray, neighbour: str = "") -> str:
    """The paper's target localisation and path planning, from the target and the affordance point in the body frame."""
    plan = _MOVES[naming.turn_kind(way := float(bearing(point)))].format(naming.side(way))
    if foot is None:
        return f"Target: not in sight. Plan: {plan} and search."
    where = _WHERE[naming.turn_kind(angle := float(bearing(foot)))].format(naming.side(angle))
    context = f", next to the {neighbour}" if neighbour else ""
    plan = "stop there" if np.hypot(*foot) < SUCCESS_RADIUS else plan
    return f"Target: {where}, {naming.metres(np.hypot(*foot))} away{context}. Plan: {plan}."


def _unwalled(site: Site, item: Named, place: np.ndarray) -> bool:
    """Whether a place shares a room with the object, or has open ground up to it."""
    edge, middle = nearest_on(item, place), np.reshape(item.bounds, (2, 2)).mean(0)
    if any(not (gap_to(room, place) or gap_to(room, middle)) for room in site.scene.rooms):
        return True
    return site.grid.solid.sweeps_clear(
        place, place + (edge - place) * (1 - 0.1 / max(float(gap_to(item, place)), 0.1)), 0
    )


def _neighbour(objects: list[Named], item: Named) -> str:
    near = [(gap_between(item, own), own.name) for own in objects if speakable(own) and own.name != item.name]
    gap, name = min(near, default=(np.inf, ""))
    return name if gap < _NEXT_TO else ""


def _describe(objects: list[Named], subject: int, by: str) -> tuple[str, list[int]]:
    """The words, and every object that they fit. They are empty if it cannot be described that way."""
    item = objects[subject]
    kin = [number for number, own in enumerate(objects) if own.name == item.name]
    if by == "attribute":
        return called(item) * (called(item) != item.name), [own for own in kin if objects[own].colour == item.colour]
    if by == "relation":
        beside = _neighbour(objects, item)
        landmarks = [own for own in objects if own.name == beside]
        matches = [own for own in kin if any(gap_between(objects[own], other) < _NEXT_TO for other in landmarks)]
        return beside and f"{item.name} next to the {beside}", matches
    return item.name, kin


TASK = ObjectGoal
