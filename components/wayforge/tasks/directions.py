"""A route in words, from what can really be seen along it. Each sentence is one leg."""

from itertools import pairwise

import numpy as np

from wayforge.contracts.frames import bearing, to_body
from wayforge.planning.route import Route
from wayforge.tasks.naming import called, gap_to, metres, nearest_on, pick, side, speakable, turn_kind
from wayforge.tasks.site import Site
from wayforge.tasks.task import IN_SIGHT

_SHORTEST, _BOW, _PAST = 1.5, 0.55, 0.4  # m: of a leg; that a leg may bow from straight; beyond a threshold
TURNS = (
    ("go straight on", "keep straight", "carry straight on"),
    ("bear {}", "veer {}", "turn slightly {}"),
    ("turn {}", "take a {}", "make a {} turn"),
    ("turn sharply {}", "make a sharp {}", "turn hard {}"),
    ("turn around", "turn back", "face the other way"),
)
_WALKS = "walk {}", "go {}", "walk about {}", "go on for {}"
_DOORS = "through the doorway", "through the opening", "through the door"
_STOPS = "and stop", "and wait there", "and stop there"


def _room(site: Site, points: np.ndarray) -> np.ndarray:
    """The number of the room that each point is in, or -1."""
    numbers = np.full(len(points), -1)
    for number, room in enumerate(site.scene.rooms):
        numbers[gap_to(room, points) == 0] = number
    return numbers


def thresholds(site: Site, route: Route) -> np.ndarray:
    """The metres along a route at which it enters another room."""
    return route.arc[1:][np.diff(_room(site, route.points)) != 0]


def legs(site: Site, route: Route) -> list[float]:
    """The metres along the route at which each leg ends: just past each doorway, and where it bends."""
    ends = [0.0]
    for at in thresholds(site, route) + _PAST:
        if at - ends[-1] > 0.8 and route.length - at > 0.8:
            ends.append(float(at))
    return [end for span in pairwise([*ends, route.length]) for end in _straightened(route, *span)]


def _straightened(route: Route, first: float, last: float) -> list[float]:
    arc = route.arc[(route.arc > first + _SHORTEST * 0.7) & (route.arc < last - _SHORTEST)]
    here, there = route.at(first)[:2], route.at(last)[:2]
    bows = np.abs(to_body(np.array([*here, bearing(there - here)]), route.at(arc))[:, 1])
    if not len(arc) or bows.max() < _BOW:
        return [last]
    corner = float(arc[bows.argmax()])
    return _straightened(route, first, corner) + _straightened(route, corner, last)


def describe(site: Site, route: Route, ends: list[float], yaw: float, rng: np.random.Generator) -> str:
    """Each turn is from the direction of the leg before."""
    sentences, corners = [], route.at(np.array([0, *ends]))[:, :2]
    rooms, doors = _room(site, corners), thresholds(site, route)
    for number, (first, last) in enumerate(pairwise([0, *ends])):
        here, there = corners[number : number + 2]
        pose, final = np.array([*here, bearing(there - here)]), number == len(ends) - 1
        walk = pick(_WALKS, rng).format(metres(float(np.linalg.norm(there - here))))
        if rooms[number] != rooms[number + 1] >= 0:
            door = route.at(doors[doors < last + _PAST][-1])
            wide = site.grid.clearance(door[None, :2])[0] > 0.65
            walk += f" {_DOORS[1] if wide else pick(_DOORS[::2], rng)}"
            walk += f" into the {site.scene.rooms[rooms[number + 1]].name}" * (rng.random() < 0.6)
        else:
            walk += _landmark(site, pose, route.at(np.linspace(first, last, 8))[:, :2], rng)
        turn = pick(TURNS[turn_kind(pose[2] - yaw)], rng).format(side(pose[2] - yaw))
        sentences.append(f"{turn} and {walk}{f', {pick(_STOPS, rng)}' * final}.")
        yaw = pose[2]
    return " ".join(sentence[0].upper() + sentence[1:] for sentence in sentences)


def _landmark(site: Site, pose: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> str:
    """Something in plain sight from the leg's start, and the only one of its name: at its end, or else beside it."""
    objects, seen = site.scene.objects, site.glimpse(pose)
    visible = [objects[number] for number in np.flatnonzero(seen > IN_SIGHT)]
    plain = [objects[number] for number in np.flatnonzero(seen > 3 * IN_SIGHT) if speakable(objects[number])]
    plain = [item for item in plain if sum(called(own) == called(item) for own in visible) == 1]
    if not plain:
        return ""
    end = to_body(pose, points[-1])
    item = min(plain, key=lambda own: float(gap_to(own, points[-1])))
    if gap_to(item, points[-1]) < 1.2 and to_body(pose, nearest_on(item, points[-1]))[0] > end[0] - 0.2:
        return f" {pick(('to', 'up to', 'as far as'), rng)} the {called(item)}"
    for item in sorted(plain, key=lambda own: float(gap_to(own, points).min())):
        ahead, aside = to_body(pose, np.reshape(item.bounds, (2, 2)).mean(0))
        if gap_to(item, points).min() < 1.2 and 0.3 < ahead < end[0] - 0.3:
            return f" past the {called(item)} on your {side(np.sign(aside))}"
    return ""
