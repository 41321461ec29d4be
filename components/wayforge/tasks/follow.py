"""Person following (ABot-N1 4.2.2 and 6.1.5): keep a described person in view, at a set distance, touching nobody."""

import math
from dataclasses import asdict, replace

import numpy as np

from wayforge.contracts.frames import bearing, to_body, to_world, wrap
from wayforge.contracts.robot import CONTROL_PERIOD, HORIZON
from wayforge.planning.astar import CLEARANCE_WEIGHT
from wayforge.planning.field import SPACING, CostField
from wayforge.planning.route import Route
from wayforge.tasks.expert import NO_EYES, Expert
from wayforge.tasks.naming import pick
from wayforge.tasks.site import Site
from wayforge.tasks.task import Cue, Ending, Episode, Task, new_episode, refused, stand
from wayforge.world.procedural import people
from wayforge.world.procedural.people import Person

DISTANCES = 1.2, 1.5, 2.0  # m between centres
_TRACKED, _FACING = (0.7, 3.0), np.pi / 3  # m and rad within which the person counts as tracked
_LOST, _PAUSE = 5.0, 1.5  # s untracked that end an episode; s that people stand at the start, and at the end
_WALK, _PACE = (7.0, 14.0), (0.5, 0.8)  # m; shares of the robot's top speed
_COURTESY, _BERTH = 0.12, 0.9  # m: nobody steps nearer to the robot's side; others' berth from the two of them
_LANE = np.linspace(0, 1.2, 7)[:, None]  # m ahead of the person, which the expert keeps out of
_ASKS = (
    "Follow the person {} at {} metres.",
    "Stay {1} metres behind the person {0}.",
    "Keep {1} metres from the person {0}.",
)


class Following(Task):
    remembers = False

    def __init__(self, site: Site, episode: Episode) -> None:
        super().__init__(site, episode)
        walkers = self.facts["walkers"]
        self.people = [Person(**own["person"]) for own in walkers]
        self._routes, self._paces = [Route(np.array(own["route"])) for own in walkers], [own["pace"] for own in walkers]
        self.crowd = np.array([(*route.at(0), 0) for route in self._routes])
        self._elapsed = self._rested = self._lost = 0.0
        self._tracked, self._absent = list[bool](), episode.case == "follow/absent"
        self._planned: tuple[np.ndarray, Expert] | None = None

    @classmethod
    def attempt(cls, site: Site, case: str, number: int, rng: np.random.Generator) -> Episode | None:
        """The first walker is the one to follow. At the start, anyone is as likely to be ahead as that one is."""
        start, distance = stand(site, rng), DISTANCES[number % 3]
        assert start is not None
        wanted = (
            1 if case == "follow" else int(rng.integers(1, 3)) if case == "follow/absent" else int(rng.integers(2, 5))
        )
        speed, routes, paces = min(site.body.max_speed, site.body.indoor_speed or 1, 1), list[Route](), list[float]()
        for _ in range(8 * wanted):
            route, pace = _walk(site, start, rng, _WALK if not routes else (2.0, _WALK[1])), speed * rng.uniform(*_PACE)
            if route and all(_apart(route, pace, *own) for own in zip(routes, paces, strict=True)):
                routes, paces = [*routes, route], [*paces, pace]
            if len(routes) in (0, wanted):
                break
        if len(routes) < min(wanted, 2):
            return None
        cast, words = _dress(len(routes) + 1, case, rng)
        ask, first = pick(_ASKS, rng), -1 if case == "follow/absent" else 0
        walkers = [
            {"person": asdict(person), "route": route.points[::-2][::-1].round(3).tolist(), "pace": pace}
            for person, route, pace in zip(cast, routes, paces, strict=False)
        ]
        said, other = ask.format(words[first], distance), ask.format(words[first + 1], distance)
        facts = {"walkers": walkers, "distance": distance, "group": f"{distance} m"}
        return new_episode(site, case, start, routes[0].points[-1], routes[0].length, rng, said, other, **facts)

    @property
    def over(self) -> bool:
        stalled = self._elapsed > 3 * self._routes[0].length / self._paces[0]
        return not self._absent and (self._rested > _PAUSE or self._lost > _LOST or stalled)

    def advance(self, pose: np.ndarray) -> None:
        super().advance(pose)
        self._elapsed, self.crowd = self._elapsed + CONTROL_PERIOD, self.crowd.copy()
        for state, route, pace in zip(self.crowd, self._routes, self._paces, strict=True):
            walked = min(state[3] + pace * CONTROL_PERIOD * (self._elapsed > _PAUSE), route.length)
            there, near = route.at(walked), people.RADIUS + self.site.body.radius + _COURTESY
            if math.dist(there[:2], pose[:2]) >= min(near, math.dist(state[:2], pose[:2])):
                state[:] = *there, walked
        self._rested += CONTROL_PERIOD * (self.crowd[0, 3] >= self._routes[0].length)
        ahead = to_body(pose, self.crowd[0])
        self._tracked.append(bool(_TRACKED[0] <= np.hypot(*ahead) <= _TRACKED[1] and abs(bearing(ahead)) <= _FACING))
        self._lost = 0 if self._tracked[-1] else self._lost + CONTROL_PERIOD

    @property
    def expert(self) -> Expert:  # type: ignore[override]
        """To where the person is now. It knows nothing of where they are going."""
        place = self.crowd[0, :2]
        if not self._planned or math.dist(self._planned[0], place) > 0.25:
            self._planned = place, Expert(self.site, place, math.dist(place, self._place) + 2.5)
        return self._planned[1]

    def advise(self, pose: np.ndarray, eyes: np.ndarray = NO_EYES) -> tuple[np.ndarray, np.ndarray]:
        """The affordance point is at the person's feet if the way there is open, and else falls back along it."""
        place, (route, _) = self.crowd[0, :2], self.expert.route(pose, 8.0)
        route = np.vstack(
            [route, np.linspace(route[-1], place, int(min(math.dist(route[-1], place), 0.4) / SPACING) + 1)[1:]]
        )
        walking = self._elapsed >= _PAUSE and not self._rested
        lead = self._paces[0] * walking * CONTROL_PERIOD * np.arange(1, HORIZON + 1)
        most = (len(route) - 1) * SPACING - self.facts["distance"] + lead
        gaps = self._leeway(route)
        crowded = np.flatnonzero(gaps < min(0.2, gaps[0]))
        waypoints, point = self.expert.along(
            pose, route, False, eyes, np.minimum(most, SPACING * crowded.min(initial=99) - SPACING)
        )
        if self._absent:
            return np.tile([0, 0, 0, 1.0], (HORIZON, 1)), point
        if gaps[0] < _COURTESY + 0.03:
            waypoints[:, :3] = self._give_way(pose)
        towards, turn = bearing(to_body(pose, place) - waypoints[:, :2]), self.site.body.max_turn_rate * CONTROL_PERIOD
        if math.dist(pose[:2], place) < _TRACKED[1]:  # it faces them as nearly as its way allows
            moving = np.hypot(*waypoints[-1, :2]) > 0.15
            wanted = waypoints[:, 2] + wrap(towards - waypoints[:, 2]).clip(-0.5, 0.5) if moving else towards
            waypoints[:, 2] = wanted.clip(-(reach := turn * np.arange(1, HORIZON + 1)), reach)
        return waypoints, point

    def _leeway(self, points: np.ndarray) -> np.ndarray:
        """As `gaps`, but the ground that the person faces counts as taken."""
        lane = to_world(self.crowd[0, :3], _LANE * [1, 0] * (not self._rested))
        apart = np.linalg.norm(points[:, None] - lane, axis=-1).min(1)
        return np.minimum(self.gaps(points), apart - people.RADIUS - self.site.body.radius)

    def _give_way(self, pose: np.ndarray) -> np.ndarray:
        """Waypoints [HORIZON, 3] out of the person's way: they would wait for the robot, and it for them."""
        angles, radius = np.linspace(-np.pi, np.pi, 16, endpoint=False), self.site.body.radius
        aside = np.vstack([[0, 0], 0.4 * np.column_stack([np.cos(angles), np.sin(angles)])])
        ends, halfway = to_world(pose, aside), to_world(pose, aside / 2)
        free = np.array([self.site.grid.sweeps_clear(pose, end, radius + 0.04) for end in ends])
        free &= self.gaps(halfway) >= min(0.2, self.gaps(ends[:1])[0])
        best = aside[np.where(free, self._leeway(ends), -np.inf).argmax()]
        shares = np.minimum(np.arange(1, HORIZON + 1) * 0.6 * self.expert.stride / 0.4, 1)
        return np.outer(shares, [*best, 0])

    def cue(self, pose: np.ndarray) -> Cue:
        return (
            Cue(absent=True)
            if self._absent
            else Cue(self.crowd[0, :2], len(self.site.scene.objects), self.crowd[0, :2])
        )

    def judge(self, ending: Ending) -> dict:
        if self._absent:
            return refused(ending)
        finished, gap = self._rested > _PAUSE, math.dist(ending.poses[-1, :2], self.crowd[0, :2])
        steps = max(len(self._tracked), round((self._routes[0].length / self._paces[0] + 2 * _PAUSE) / CONTROL_PERIOD))
        return {
            "sr": finished and self._tracked[-1],
            "osr": finished,
            "ne": abs(gap - self.facts["distance"]),
            "tracking_rate": sum(self._tracked) / steps,
        }


def _walk(site: Site, start: np.ndarray, rng: np.random.Generator, lengths: tuple[float, float]) -> Route | None:
    """From a place in plain sight of the robot, and never through it."""
    first = stand(site, rng, start, (1.4, 3.2))
    if first is None or abs(bearing(to_body(start, first))) > 1.9 or not site.grid.sweeps_clear(start, first, 0.1):
        return None
    field = CostField(site.grid, first[:2], max(people.RADIUS, site.body.radius), CLEARANCE_WEIGHT, lengths[1] * 0.8)
    places, _ = field.nodes()
    for end in places[rng.integers(len(places), size=6 * bool(len(places)))]:
        points, arrives = field.descend(end, lengths[1])
        long = arrives and len(points) * SPACING > lengths[0]
        open_ = site.holds(points).all() and site.grid.clearance(end[None])[0] > people.RADIUS + 0.1
        if long and open_ and np.linalg.norm(points - start[:2], axis=1).min() > 1.1:
            return Route(points[::-1])
    return None


def _apart(route: Route, pace: float, other: Route, other_pace: float) -> bool:
    """Whether a walker keeps clear of another, and of the two metres behind that one. Paths may cross."""
    times = np.arange(0, 30, 0.5)
    trailing = other.at(np.minimum(other_pace * times, other.length)[:, None] - [0, 0.7, 1.4, 2.1])[..., :2]
    return bool(np.linalg.norm(route.at(pace * times)[:, None, :2] - trailing, axis=-1).min() > _BERTH)


def _dress(count: int, case: str, rng: np.random.Generator) -> tuple[list[Person], list[str]]:
    """People, and words that fit each alone. In the ambiguous case, each shares one garment with the first."""
    tops, trousers = (rng.permutation(people.CLOTHES).tolist() for _ in range(2))
    cast = [replace(Person.draw(rng), top=tops[own], trousers=trousers[own]) for own in range(count)]
    if ambiguous := case == "follow/ambiguous":
        for own, garment in enumerate(rng.choice(["top", "trousers"], count - 1), 1):
            cast[own] = replace(cast[own], **{str(garment): getattr(cast[0], garment)})
    told = int(rng.integers(1 + ambiguous, 4))
    return cast, [
        "in the "
        + " and ".join(person.attributes[: min(told, 2)])
        + "".join(f", with the {hat}" for hat in person.attributes[2:told])
        for person in cast
    ]


TASK = Following
