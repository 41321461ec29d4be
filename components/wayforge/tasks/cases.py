"""The planar robot's tasks, and the cases that each is trained and scored in. It loads no simulator."""

import importlib
from typing import TYPE_CHECKING, Annotated, NamedTuple

from pydantic import AfterValidator

from wayforge.world.procedural.kinds import Kind

if TYPE_CHECKING:
    from wayforge.tasks.task import Task


class Case(NamedTuple):
    meaning: str
    share: float
    """Its training episodes in a scene, by default."""
    kinds: tuple[Kind, ...] = ("home", "office")
    """The generated scenes that it is scored in. It trains in all that are likewise indoors or outdoors."""
    control: str | None = None
    """What it is read against."""


_OTHER = "other-goal"
_TOWN: tuple[Kind, ...] = "street", "street", "park"
CASES = {
    "point": Case("a coordinate 3 to 20 m away, indoors", 0.8, control="shuffled-images"),
    "point/outdoors": Case("a coordinate 5 to 50 m away, by the rules of the street", 1, _TOWN, "shuffled-images"),
    "point/drifted": Case("the coordinate lies on prohibited ground", 0.3, _TOWN),
    "instruction": Case("a described route of 8 to 18 m", 2, control=_OTHER),
    "instruction/door": Case("through one doorway", 0.4),
    "instruction/primitive": Case("one or two short moves", 0.4),
    "object": Case("an object that is in sight at the start", 4, control=_OTHER),
    "object/hidden": Case("an object that is out of sight at the start", 0.3),
    "poi": Case("a shop whose name was trained on", 7, ("street",), _OTHER),
    "poi/unseen": Case("a shop whose name was never trained on", 0, ("street",)),
    "poi/absent": Case("a shop that is not there", 1.5, ("street",)),
    "follow": Case("one person", 0.3, control=_OTHER),
    "follow/distracted": Case("one person among others", 0.5, control=_OTHER),
    "follow/ambiguous": Case("one person among others in partly the same clothes", 0.3),
    "follow/absent": Case("a person who is not there", 0.4),
}
_MODULES = {"object": "objects"}


def task_of(case: str) -> str:
    return case.partition("/")[0]


def known_case(case: str) -> str:
    if case not in CASES:
        raise ValueError(f"there is no case {case}. Choose one of: {', '.join(CASES)}")
    return case


CaseName = Annotated[str, AfterValidator(known_case)]


def task_class(case: str) -> "type[Task]":
    """The `TASK` of the module in this package that has its name."""
    return importlib.import_module(f"wayforge.tasks.{_MODULES.get(task_of(case), task_of(case))}").TASK
