"""The side file in which a user names what a scene's own file does not."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PositiveFloat, ValidationError, model_validator

from wayforge.contracts.errors import InputError
from wayforge.settings import Settings, explain, read_yaml
from wayforge.world.procedural.materials import COLOURS

Four = tuple[float, float, float, float]


def _ordered(box: Four) -> Four:
    x0, y0, x1, y1 = box
    return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)


def _known_colour(word: str) -> str:
    word = word.lower().replace("gray", "grey")
    if word and word not in COLOURS:
        raise ValueError(f"the colours are {', '.join(COLOURS)}")
    return word


Box = Annotated[Four, AfterValidator(_ordered)]
"""Two opposite corners on the floor, (x0, y0, x1, y1)."""
Name = Annotated[str, Field(min_length=1), AfterValidator(lambda name: " ".join(name.split()))]


class _Entry(Settings):
    model_config = ConfigDict(str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, fields: Any) -> Any:
        return (
            {key: value for key, value in fields.items() if value is not None} if isinstance(fields, dict) else fields
        )


class Volume(_Entry):
    box: Box
    heights: tuple[float, float] = (0.0, 2.2)


class Thing(Volume):
    name: Name
    colour: Annotated[str, AfterValidator(_known_colour)] = ""


class Room(_Entry):
    name: Name
    box: Box


class Front(_Entry):
    name: Name
    entrance: Four
    sign: Volume
    letter_height: PositiveFloat = 0.3


class Labels(_Entry):
    nodes: dict[str, Annotated[str, BeforeValidator(lambda name: "" if name is None else name)]] = {}
    """New names, by a node's name or a pattern. `building` makes it no object, and nothing leaves it unspoken."""
    objects: tuple[Thing, ...] = ()
    rooms: tuple[Room, ...] = ()
    shops: tuple[Front, ...] = ()


def read_labels(path: Path) -> Labels:
    if not path.is_file():
        raise InputError(f"its labels {path} do not exist. Check the path.")
    if not (fields := read_yaml(path.read_bytes(), str(path), as_text=True)):
        raise InputError(f"its labels {path} are empty. Add nodes, objects, rooms or shops, or leave --labels out.")
    try:
        return Labels.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{path} is not a labels file. {explain(error)} See docs/scenes.md.") from error
