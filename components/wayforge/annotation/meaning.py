"""What an English instruction commits to, so that two wordings can be compared.

A word that is not known to be mere phrasing counts as a name. An unfamiliar synonym is therefore a difference.
"""

import re
from itertools import groupby
from typing import NamedTuple

from num2words import num2words

from wayforge.contracts.language import steps_of

_PHRASING = frozenset(
    """a about ahead all along and approach approximately are arrive as at called can carry come continue could cover
    direction distance dressed enter entering entrance far find finally first for forward forwards further get go going
    guide head heading here i in into is it just keep keeping lead ll locate look looking m maintain maintaining make me
    meter meters metre metres move moving named navigate need next now of on once onward onwards over please proceed re
    reach reaching roughly search seek shop should show so stay staying store straight take that the then there till to
    toward towards travel until up walk walking want way wearing wears when where which while who will with would you
    your""".split()  # noqa: SIM905
)
_NUMBERS = {num2words(number): number for number in range(21)}
_SLIGHT, _SHARP = r"bear(?:ing)?|veer(?:ing)?|slight(?:ly)?|gentl[ey]|a little|a bit", r"sharp(?:ly)?|hard"
_PATTERNS = {
    "around": r"turn(?:ing)? (?:around|round|back)|face the (?:other|opposite) (?:way|direction)|u-turn",
    "side": r"on (?:your|the) (?:left|right)(?:[- ]hand)?(?: side)?",
    "turn": rf"(?:(?:turn(?:ing)?|to|the|your|{_SLIGHT}|{_SHARP}) )*(?:left|right)(?: (?:turn|slightly|sharply))*",
    "number": rf"(?:around )?(?:\d+(?:\.\d+)?|{'|'.join(_NUMBERS)})m?|a(?= met(?:re|er))",
    "stop": r"stop(?:ping)?|wait(?:ing)?|halt",
    "door": r"door(?:way)?|opening",
    "through": r"(?:pass(?:ing)? )?through",
    "past": r"past|pass(?:ing)?(?: by)?",
    "near": r"next to|beside|near|close to|by",
    "follow": r"follow(?:ing)?|trail|behind|(?:away )?from(?= the person)",
    "which": r"the (?:first|next|far)",
    "word": r"robot should|\w+",
}
_TOKEN = re.compile("|".join(rf"\b(?P<{name}>{pattern})\b" for name, pattern in _PATTERNS.items()))


class Fact(NamedTuple):
    kind: str
    """One of turns, sides, numbers, stops and names."""
    value: str | float


def facts_of(text: str) -> list[Fact]:
    """In the order in which they are said. Going straight on is the absence of a turn."""
    facts = filter(None, map(_fact, _TOKEN.finditer(" ".join(text.casefold().split()))))
    return [own for fact, run in groupby(facts) for own in (run if fact.kind in ("turns", "numbers") else [fact])]


def _fact(match: re.Match) -> Fact | None:
    said, side = match[0], "left" if "left" in match[0] else "right"
    match match.lastgroup:
        case "around":
            return Fact("turns", "around")
        case "turn":
            grade = "slight " if re.search(_SLIGHT, said) else "sharp " if re.search(_SHARP, said) else ""
            return Fact("turns", grade + side)
        case "side":
            return Fact("sides", side)
        case "number":
            count = said.removeprefix("around ").removesuffix("m")
            return Fact("numbers", float((_NUMBERS | {"a": 1}).get(count, count)))
        case "stop":
            return Fact("stops", "stop")
        case "word":
            return None if said.split()[-1] in _PHRASING else Fact("names", said)
    return Fact("names", str(match.lastgroup))


def values_of(facts: list[Fact], *kinds: str) -> list[str | float]:
    return [fact.value for fact in facts if fact.kind in kinds]


def difference(original: str, rewritten: str) -> str:
    """What a rewrite changed, or nothing. Within a step, a distance may move around the names, but not past a turn."""
    if len(steps_of(original)) != len(steps_of(rewritten)):
        return "steps"
    pairs = [(facts_of(old), facts_of(new)) for old, new in zip(steps_of(original), steps_of(rewritten), strict=True)]
    alone = ("turns",), ("sides",), ("numbers",), ("names",), ("stops",)
    for kinds in (*alone, ("turns", "numbers", "stops"), ("turns", "names", "sides", "stops")):
        if any(values_of(old, *kinds) != values_of(new, *kinds) for old, new in pairs):
            return kinds[0] if kinds in alone else "order"
    return ""
