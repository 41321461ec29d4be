"""Point goal (ABot-N1 4.2.2 and 5.1): reach a coordinate, touch nothing, keep the rules, and stop there."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wayforge.planning.astar import plan_route, route_length
from wayforge.planning.field import CostField
from wayforge.tasks.site import END_GAP, Site
from wayforge.tasks.task import Ending, Episode, Task, reached

SHORTEST, LONG, LONGEST = 3.0, 12.0, 20.0  # m of geodesic
DETOUR, WINDING = 1.1, 1.5  # ratios of geodesic to straight line
SUCCESS_RADIUS, _DRIFTED_RADIUS = 0.5, 1.0
_DRIFT = 0.8, 2.0  # m from the goal to a drifted coordinate
_GOALS_TRIED = 25


class _Demand(NamedTuple):
    shortest: float
    longest: float
    detour: float


_ANY, _OBSTRUCTED = _Demand(SHORTEST, LONGEST, DETOUR), _Demand(SHORTEST, LONGEST, 1.0)
_IN_TURN = _Demand(LONG, LONGEST, DETOUR), _Demand(SHORTEST, LONGEST, WINDING), _Demand(SHORTEST, LONG, DETOUR)
_TIERS = _Demand(5, 20, DETOUR), _Demand(20, 35, DETOUR), _Demand(35, 50, DETOUR)


class PointGoal(Task):
    wanders = True

    @classmethod
    def unsuited(cls, site: Site, case: str) -> str:
        if case == "point/drifted" and site.grid.solid is site.grid:
            return "prohibited ground"
        return "the mark of an outdoor scene" * (case == "point/outdoors" and not site.scene.outdoors)

    @classmethod
    def sample(cls, site: Site, case: str, number: int, seed: int) -> Episode | None:
        """Indoors they are long, winding and short in turn. Where a scene has no such route, any with a detour will
        do; and in a scene too open for that, any whose straight line is blocked.
        """
        if case != "point" or not len(site.spots):
            return super().sample(site, case, number, seed)
        rng, demands = np.random.default_rng([seed, number, len(site.spots)]), (_IN_TURN[number % 3], _ANY, _OBSTRUCTED)
        attempts = (
            _try_goal(site, site.spots[rng.integers(len(site.spots))], demand, rng)
            for demand in demands
            for _ in range(_GOALS_TRIED)
        )
        return next(filter(None, attempts), None)

    @classmethod
    def attempt(cls, site: Site, case: str, number: int, rng: np.random.Generator) -> Episode | None:
        goal, tier = site.spots[rng.integers(len(site.spots))], _TIERS[number % 3]
        facts: dict = {"group": f"{tier.shortest}-{tier.longest} m"}
        if case == "point/drifted":
            around = goal + rng.uniform(-3, 3, (64, 2))
            barred = around[(site.grid.clearance(around) == 0) & (site.grid.solid.clearance(around) > 0.3)]
            if not len(barred):
                return None
            goal, tier = site.spots[np.abs((site.spots - barred[0]) @ [1, 1j]).argmin()], _TIERS[0]
            if not _DRIFT[0] < math.dist(goal, barred[0]) < _DRIFT[1]:
                return None
            facts = {"told": barred[0].tolist()}
        episode = _try_goal(site, goal, tier, rng)
        return episode and replace(episode, case=case, facts=facts)

    @property
    def told(self) -> np.ndarray:
        return np.array(self.facts.get("told", self.episode.goal))

    def judge(self, ending: Ending) -> dict:
        episode, radius = self.episode, _DRIFTED_RADIUS if "told" in self.facts else SUCCESS_RADIUS
        verdict = reached(np.linalg.norm(ending.poses[:, :2] - episode.goal, axis=1), ending.stopped, radius)
        return verdict | {"slight_detour": episode.geodesic < DETOUR * math.dist(episode.start[:2], episode.goal)}


def _try_goal(site: Site, goal: np.ndarray, demand: _Demand, rng: np.random.Generator) -> Episode | None:
    radius = site.body.radius
    starts, estimate = CostField(site.grid, goal, radius, 0, demand.longest).nodes()
    straight = np.hypot(*(starts - goal).T)
    in_range = (estimate >= demand.shortest) & (estimate <= demand.longest * 1.05)
    likely = np.flatnonzero(in_range & site.holds(starts) & (estimate >= (demand.detour + 0.02) * straight))
    for index in rng.choice(likely, min(len(likely), 4), replace=False):
        if site.grid.clearance(starts[index : index + 1])[0] > radius + END_GAP:
            route = plan_route(site.grid, starts[index], goal, radius)
            geodesic = route_length(route)
            bends = len(route) > 2 and site.holds(route).all()
            if bends and max(demand.shortest, demand.detour * straight[index]) <= geodesic <= demand.longest:
                start = (float(starts[index, 0]), float(starts[index, 1]), rng.uniform(-np.pi, np.pi))
                return Episode(site.source, start, tuple(goal.tolist()), geodesic, int(rng.integers(2**31)))
    return None


TASK = PointGoal
