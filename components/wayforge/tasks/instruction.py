"""Instruction following (ABot-N1 4.2.2 and 6.1.1): walk a described route, and stop within 3 m of its end."""

import math
from functools import cached_property

import numpy as np
from numba import njit

from wayforge.contracts.frames import to_world
from wayforge.planning.field import SPACING, CostField
from wayforge.planning.route import Route
from wayforge.tasks import directions
from wayforge.tasks.expert import Expert
from wayforge.tasks.naming import metres, pick
from wayforge.tasks.site import END_GAP, Site
from wayforge.tasks.task import Cue, Ending, Episode, Task, geodesic, new_episode, reached, stand

SUCCESS_RADIUS, _STRICT = 3.0, 1.0  # m of geodesic. The short cases are held to the second.
_LENGTHS = {"instruction": (8.0, 18.0), "instruction/door": (2.5, 6.0)}
_FINAL_APPROACH = 3.0  # m
_TURNS = {0: "", 45: "left", 90: "left", 180: "", -45: "right", -90: "right"}


class RouteFollowing(Task):
    def __init__(self, site: Site, episode: Episode) -> None:
        super().__init__(site, episode)
        self.route, self._along = Route(np.array(self.facts["route"])), 0.0

    @classmethod
    def unsuited(cls, site: Site, case: str) -> str:
        return "rooms" * (case == "instruction/door" and len(site.scene.rooms) < 2)

    @classmethod
    def attempt(cls, site: Site, case: str, number: int, rng: np.random.Generator) -> Episode | None:
        if case == "instruction/primitive":
            return _primitive(site, case, rng)
        goal, (least, most) = stand(site, rng), _LENGTHS[case]
        assert goal is not None
        expert = Expert(site, goal[:2], most)
        for start in filter(
            lambda pose: pose is not None, (stand(site, rng, goal, (least / 3, most)) for _ in range(8))
        ):
            assert start is not None
            points, arrives = expert.field.descend(start[:2], most)
            if not (arrives and len(points) * SPACING > least and site.holds(points).all()):
                continue
            route, length = Route(points), geodesic(site, start, goal)
            if length >= least and (case == "instruction" or len(directions.thresholds(site, route)) == 1):
                ends = directions.legs(site, route)
                said = directions.describe(site, route, ends, start[2], rng)
                facts = {
                    "route": points[::-1][::2][::-1].round(3).tolist(),
                    "ends": (np.array(ends) / route.length).tolist(),
                }
                return new_episode(site, case, start, goal, length, rng, said, **facts)
        return None

    @cached_property
    def expert(self) -> Expert:
        return Expert(self.site, np.array(self.episode.goal), self.episode.geodesic + 4)

    def advance(self, pose: np.ndarray) -> None:
        super().advance(pose)
        near = np.flatnonzero((self.route.arc >= self._along) & (self.route.arc < self._along + 1.5))
        self._along = self.route.arc[near[np.linalg.norm(self.route.points[near] - pose[:2], axis=1).argmin()]]

    def cue(self, pose: np.ndarray) -> Cue:
        ends, goal = np.array(self.facts["ends"]) * self.route.length, np.array(self.episode.goal)
        step = int(np.searchsorted(ends[:-1], self._along + 0.3))
        last = step == len(ends) - 1 and math.dist(pose[:2], goal) < _FINAL_APPROACH
        cue = Cue(focus=self.route.at(ends[step])[:2], step=step)
        return cue._replace(target=goal) if last and self.site.grid.sweeps_clear(pose, goal, 0.02) else cue

    def teachable(self, pose: np.ndarray) -> bool:
        return math.dist(pose[:2], self.route.at(self._along)[:2]) < 2

    def judge(self, ending: Ending) -> dict:
        """Distances are geodesic, so that the other side of a wall is far away."""
        places, goal = ending.poses[:, :2], np.array(self.episode.goal)
        field, straight = CostField(self.site.grid.solid, goal, 0.05, 0, 30), np.linalg.norm(places - goal, axis=1)
        distances = np.where(np.isfinite(known := field.at(places)), known, np.maximum(straight, 30))
        radius = SUCCESS_RADIUS if self.episode.case == "instruction" else _STRICT
        verdict = reached(distances, ending.stopped, radius)
        strict = verdict["sr"] and verdict["ne"] <= _STRICT and not ending.contact and self.lawful
        return verdict | {"sr_1m": bool(strict), "ndtw": ndtw(places, self.route.points)}


def _primitive(site: Site, case: str, rng: np.random.Generator) -> Episode | None:
    start = stand(site, rng)
    assert start is not None
    pose, corners, sentences = start.copy(), [start[:2]], list[str]()
    for degrees in rng.choice(list(_TURNS), rng.integers(1, 3)):
        length, pose[2] = int(rng.integers(2, 5)), pose[2] + np.radians(degrees)
        pose[:2] = to_world(pose, np.array([length, 0.0]))
        if not site.grid.sweeps_clear(corners[-1], pose, site.body.radius + END_GAP) or (
            sentences and abs(degrees) != 45
        ):
            return None
        turn = pick(directions.TURNS[{0: 0, 45: 1, 90: 2, 180: 4}[abs(degrees)]], rng).format(_TURNS[degrees])
        sentences.append(f"{turn.capitalize()} and {pick(('walk', 'go'), rng)} {metres(length)}")
        corners.append(pose[:2].copy())
    if not site.holds(np.array(corners)).all():
        return None
    ends = np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1))
    facts = {"route": np.round(corners, 3).tolist(), "ends": (ends / ends[-1]).tolist()}
    return new_episode(site, case, start, pose, ends[-1], rng, ". ".join(sentences) + ", and stop.", **facts)


def ndtw(path: np.ndarray, reference: np.ndarray) -> float:
    """Normalised dynamic time warping (Ilharco et al. 2019), with both paths resampled every 0.25 m."""

    def resampled(points: np.ndarray) -> np.ndarray:
        route = Route(np.vstack([points, points[-1]]))
        return route.at(np.linspace(0, route.length, round(route.length / 0.25) + 1))[:, :2]

    costs = np.linalg.norm(resampled(reference)[:, None] - resampled(path), axis=-1)
    return math.exp(-_warp(costs) / (len(costs) * SUCCESS_RADIUS))


@njit(cache=True)
def _warp(costs: np.ndarray) -> float:
    best = np.full((costs.shape[0] + 1, costs.shape[1] + 1), np.inf)
    best[0, 0] = 0
    for i, j in np.ndindex(costs.shape):
        best[i + 1, j + 1] = costs[i, j] + min(best[i, j], best[i + 1, j], best[i, j + 1])
    return best[-1, -1]


TASK = RouteFollowing
