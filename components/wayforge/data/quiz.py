"""A user's own video questions: JSON Lines, each with `frames` (image files, oldest first), `question` and `answer`."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from pydantic import Field, ValidationError

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.models.whole_body.config import History
from wayforge.models.whole_body.memory import history_ages
from wayforge.settings import Settings, explain


class Entry(Settings):
    frames: list[Path] = Field(min_length=1)
    question: str = Field(min_length=1)
    answer: str = Field(min_length=1, coerce_numbers_to_str=True)


def read_quiz(path: Path) -> list[Entry]:
    """Frames are relative to the file."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read sft.questions {path} as UTF-8 text: {error}") from error
    entries = []
    for number, line in ((number, line) for number, line in enumerate(lines, 1) if line.strip()):
        try:
            entry = Entry.model_validate_json(line)
        except ValidationError as error:
            raise InputError(f"{path}, line {number}, is not a question. {explain(error)}") from error
        entries.append(entry.model_copy(update={"frames": [path.parent / frame for frame in entry.frames]}))
        if missing := [frame for frame in entries[-1].frames if not frame.is_file()]:
            raise InputError(f"{path}, line {number}: there is no image {missing[0]}. Paths are relative to that file.")
    if not entries:
        raise InputError(f"{path} holds no questions. Write one JSON object on each line.")
    return entries


def watch(entry: Entry, rig: Rig, history: History) -> tuple[np.ndarray, np.ndarray]:
    """One row of `Situation.images` and of `Situation.ages`. Each frame takes the place of the stacked views."""
    ages, size = history_ages(history, len(entry.frames))[-1], (rig.width, len(rig.cameras) * rig.height)
    images = []
    for age in ages.clip(0):
        with Image.open(entry.frames[-1 - age]) as image:
            images.append(np.asarray(ImageOps.exif_transpose(image).convert("RGB").resize(size)))
    return np.reshape(images, (len(ages), -1, rig.height, rig.width, 3)), ages
