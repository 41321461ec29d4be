"""The episodes of any of the planar robot's cases."""

import math
from collections.abc import Mapping

from wayforge.contracts.errors import InputError
from wayforge.tasks.cases import CASES, task_class
from wayforge.tasks.site import Site
from wayforge.tasks.task import Episode
from wayforge.world.procedural.kinds import OUTDOORS, is_generated, region_of

_DRAWS = 12  # point goal's one draw is already exhaustive


def suits(site: Site, case: str) -> bool:
    particular = is_generated(region_of(site.source)[0]) or case == "point"
    misplaced = particular and site.scene.outdoors != (CASES[case].kinds[0] in OUTDOORS)
    return not (misplaced or task_class(case).unsuited(site, case))


def mixed_episodes(site: Site, visits: range, seed: int, shares: Mapping[str, float]) -> list[Episode]:
    """For training: each case's share of those visits, less any that the scene has no room for."""
    drawn = (
        task_class(case).sample(site, case, number, seed)
        for case, share in shares.items()
        if suits(site, case)
        for number in range(math.ceil(visits.start * share), math.ceil(visits.stop * share))
    )
    return list(filter(None, drawn))


def sample_episodes(site: Site, numbers: range, seed: int, case: str = "point") -> list[Episode]:
    """Those with these numbers. Each depends on the scene's content, `seed` and its number alone."""
    task, episodes, draws = task_class(case), [], 1 if case == "point" else _DRAWS
    if lack := task.unsuited(site, case):
        raise InputError(f"{site.source} cannot host {case}: it lacks {lack}. See docs/tasks.md.")
    for number in numbers:
        attempts = (task.sample(site, case, number, seed + more * 2**40) for more in range(draws))
        if not (episode := next(filter(None, attempts), None)):
            wanted = (
                "route of 3 to 20 m that bends round an obstacle"
                if case == "point"
                else f"episode of {case} ({CASES[case].meaning})"
            )
            raise InputError(
                f"{site.source} has no {wanted}, for a robot of radius {site.body.radius:g} m. "
                "Check its floor and scale with `wayforge scene show`."
            )
        episodes.append(episode)
    return episodes
