"""Route instructions from a scene's ground truth. They name each obstacle, and what to do at it."""

import re
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from wayforge.contracts.frames import to_body, wrap
from wayforge.contracts.language import mirrored
from wayforge.planning.route import Route
from wayforge.tasks.course import Course
from wayforge.world.procedural.materials import COLOURS
from wayforge.world.procedural.obstacles import BEHAVIOURS, DESIGNS

_PHRASES = {
    "around": ("turn around", "turn back the other way"),
    "turn": ("turn {}", "go {}", "take a {}"),
    "walk": ("walk about {} metres", "go on for about {} metres", "continue for roughly {} metres"),
    "room": ("go into the {}", "enter the {}", "walk into the {}"),
    "stride": ("step over the {}", "lift your feet over the {}", "take a high step over the {}"),
    "sidle": ("turn sideways to pass between the {}", "sidle between the {}", "side-step through the gap in the {}"),
    "squat": ("duck under the {}", "bend down to pass under the {}", "crouch to get under the {}"),
    "stop": ("stop {}", "wait {}", "come to a halt {}"),
}
_MEANINGS = {template.partition("{}")[0]: phrase for phrase, templates in _PHRASES.items() for template in templates}
_CLAUSE = re.compile(f"({'|'.join(sorted(_MEANINGS, key=len, reverse=True))})(.*)")
_COLOUR = re.compile(f"(?<=the )({'|'.join(COLOURS)}) ")
_UNSAID, _MADE_UP = 0.1, 0.3  # the chances that an obstacle is left out, and that one is added
_LEAST_TURN, _LEAST_WALK, _LANDMARK = 0.8, 1.5, 1.5  # rad; m; m from the goal


def describe(course: Course, own: tuple[int, ...], route: Route, start_yaw: float, rng: np.random.Generator) -> str:
    """The instruction for a route that meets the course's obstacles numbered `own`."""
    events = [*_turns(route, start_yaw), *_rooms(course, route)]
    for number in own:
        obstacle = course.obstacles[number]
        at = route.locate(np.array([obstacle.pose[:2]]))[0][0]
        events.append((at, obstacle.kind, f"{course.colours[number]} {obstacle.name}"))
    clauses, reached = [], 0.0
    for at, phrase, subject in [*sorted(events), (route.length, "stop", _landmark(course, route))]:
        if at - reached > _LEAST_WALK:
            clauses.append(rng.choice(_PHRASES["walk"]).format(round(at - reached)))
        clauses.append(rng.choice(_PHRASES[phrase]).format(subject))
        reached = at
    return _joined(clauses, rng)


def reworded(instruction: str, mirror: bool, rng: np.random.Generator) -> str:
    """The same route in other words, for training. Text that `describe` did not write is only mirrored.

    Colours are often left out, since they would single out an episode. An obstacle may be left out, or made up, so that
    the model ducks for what it sees and not for what it is told.
    """
    if mirror:
        instruction = mirrored(instruction)
    found = [
        _CLAUSE.fullmatch(clause) for clause in re.split(r"\. | and |, then ", instruction.lower().removesuffix("."))
    ]
    if not all(found):
        return instruction
    said = [(_MEANINGS[match[1]], match[2]) for match in found if match]
    said = [(phrase, subject) for phrase, subject in said if phrase not in BEHAVIOURS or rng.random() > _UNSAID]
    if rng.random() < _MADE_UP:
        name, colour = _pick(list(DESIGNS), rng), _pick(list(COLOURS), rng)
        said.insert(int(rng.integers(len(said))), (DESIGNS[name].kind, f"{colour} {name}"))
    text = _joined([_pick(_PHRASES[phrase], rng).partition("{}")[0] + subject for phrase, subject in said], rng)
    return _COLOUR.sub(lambda colour: colour[0] if rng.random() < 0.4 else "", text)


def _pick(choices: Sequence[str], rng: np.random.Generator) -> str:
    return choices[int(rng.integers(len(choices)))]


def _joined(clauses: list[str], rng: np.random.Generator) -> str:
    pairs = (_pick([" and ", ", then "], rng).join(clauses[first : first + 2]) for first in range(0, len(clauses), 2))
    return " ".join(f"{pair[0].upper()}{pair[1:]}." for pair in pairs)


def _turns(route: Route, start_yaw: float) -> list[tuple[float, str, str]]:
    bend = route.at(route.arc + 1)[:, 2] - route.at(route.arc - 1)[:, 2]
    sharpest = np.abs(bend) == ndimage.maximum_filter1d(np.abs(bend), 25)
    turns = zip(route.arc[sharpest], bend[sharpest], strict=True)
    return [
        (at, "around" if at == 0 and abs(angle) > 2.5 else "turn", "left" if angle > 0 else "right")
        for at, angle in [(0.0, wrap(route.tangents[0] - start_yaw)), *turns]
        if abs(angle) >= _LEAST_TURN
    ]


def _rooms(course: Course, route: Route) -> list[tuple[float, str, str]]:
    entries = []
    for room in course.site.scene.rooms:
        inside = np.minimum(route.points - room.bounds[:2], room.bounds[2:] - route.points).min(1) > 0
        entries += [(at, "room", room.name) for at in route.arc[1:][inside[1:] & ~inside[:-1]]]
    return entries


def _landmark(course: Course, route: Route) -> str:
    """The nearest piece of furniture in sight of the goal."""
    goal, found = route.points[-1], []
    for item in course.site.scene.objects:
        nearest = goal.clip(item.bounds[:2], item.bounds[2:])
        gap = float(np.linalg.norm(nearest - goal))
        if (
            item.colour
            and item.name
            and 0.3 < gap < _LANDMARK
            and course.site.grid.sweeps_clear(goal, nearest + (goal - nearest) * 0.15 / gap, 0)
        ):
            x, y = to_body(route.at(route.length), nearest)
            where = f"with the {{}} on your {'left' if y > 0 else 'right'}" if abs(y) > abs(x) else "near the {}"
            found.append((gap, where.format(f"{item.colour} {item.name}")))
    return min(found)[1] if found else "there"
