"""A dataset's labels drawn over its own frames, for people to check."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from wayforge.contracts.frames import to_body
from wayforge.data.reader import Frames
from wayforge.data.schema import Description

_WIDTH, _ROWS, _TILE = 6, 4, 288  # views across the sheet; rows of them; pixels across each


def label_sheet(folder: Path) -> Image.Image:
    """Blue is where the robot went next, and orange the affordance pixel. Both must lie on the floor."""
    data, rng = Description.read(folder), np.random.default_rng(0)
    rig, views = data.rig, len(data.rig.cameras)
    size, count = np.array([_TILE, _TILE * rig.height // rig.width]), _WIDTH * _ROWS // views
    sheet = Image.new("RGB", tuple((size + 4) * (_WIDTH, _ROWS)), "white")
    for number, file in enumerate(np.arange(count) * len(data.files) // count):
        frames = Frames(folder, [int(file)])
        row = rng.integers(len(frames))
        later = frames["observation.state"][row:][frames["episode_index"][row:] == frames["episode_index"][row]][:12]
        path = rig.pixels_of(to_body(later[0], later[1:]).reshape(-1, 2))
        for view, image in enumerate(frames.images(np.array(row))):
            tile = Image.fromarray(image).resize(tuple(size), Image.Resampling.BICUBIC)
            marks = [(frames["affordance.pixel"][row], 7, "#f08a00"), *((pixel, 3, "#2f6fd0") for pixel in path)]
            for pixel, radius, colour in (mark for mark in marks if mark[0][0] == view):
                ImageDraw.Draw(tile).circle(tuple(pixel[1:] * size), radius, colour, "white")
            sheet.paste(tile, tuple((size + 4) * divmod(number * views + view, _WIDTH)[::-1] + 2))
    return sheet
