"""2-D maps: ROS map_server YAML, and MovingAI grids."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel, BeforeValidator, Field, PositiveFloat, ValidationError

from wayforge.contracts.errors import InputError
from wayforge.files import beside
from wayforge.settings import explain, read_yaml
from wayforge.world.walkability import MAX_CELLS, OCCUPIED, PROHIBITED, WALKABLE, Walkability

_UNKNOWN = 205  # the grey that map savers write for it. Nav2's also writes a free_thresh that would call it free.


class _MapFile(BaseModel, allow_inf_nan=False):
    image: str
    resolution: PositiveFloat
    origin: tuple[float, float, float]
    negate: bool = False
    occupied_thresh: float = Field(default=0.65, ge=0, le=1)
    free_thresh: float = Field(default=0.196, ge=0, le=1)
    mode: Annotated[Literal["trinary", "scale", "raw"], BeforeValidator(lambda mode: str(mode).lower())] = "trinary"


def read_ros_map(path: Path) -> Walkability:
    """Only cells that the map calls free are walkable: unknown and partly occupied ones are walls."""
    fields, occupancy, opaque = _read_occupancy(path)
    free = opaque & (occupancy <= fields.free_thresh) & (occupancy < fields.occupied_thresh)
    return _grid(free, fields.resolution, fields.origin)


def read_keep_out(path: Path) -> Walkability:
    """A Nav2 keep-out mask. As there, only its occupied cells are forbidden, and unknown ones are not."""
    fields, occupancy, opaque = _read_occupancy(path)
    barred = opaque & (occupancy >= fields.occupied_thresh) & (occupancy <= 1)
    cells = np.where(barred[::-1], PROHIBITED, WALKABLE).astype(np.uint8)
    return Walkability(cells, fields.resolution, np.array(fields.origin, float))


def _read_occupancy(path: Path) -> tuple[_MapFile, np.ndarray, Any]:
    """The file's fields, and each pixel's occupancy from 0 to 1 and whether that is known."""
    try:
        fields = _MapFile.model_validate(read_yaml(path.read_bytes(), "it"))
    except ValidationError as error:
        raise InputError(f"it is not a whole map_server file. {explain(error)}") from error
    if fields.mode == "raw" and fields.negate:
        raise InputError("it is both raw and negated, which ROS 1 and Nav2 read in opposite ways. Set negate to 0.")
    if not (picture := beside(path.parent, fields.image)):
        raise InputError(f"its image {fields.image} is not in its folder. Put the two side by side.")
    try:
        with Image.open(picture) as image:
            _check_size(image.width * image.height)
            if image.mode.startswith("I"):
                grey, opaque = np.asarray(image) / 257, np.True_
            else:
                channels = np.asarray(image.convert("RGBA"))
                grey, opaque = channels[..., :3].mean(-1, dtype=np.float32), channels[..., 3] == 255
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"its image {picture} cannot be read ({error}). Copy or save it again.") from error
    occupancy = grey / 100 if fields.mode == "raw" else grey / 255 if fields.negate else 1 - grey / 255
    if fields.mode == "trinary" and not fields.negate and (grey > _UNKNOWN).any():
        opaque = opaque & (grey != _UNKNOWN)
    return fields, occupancy, opaque


def read_movingai(path: Path) -> Walkability:
    """Cells are 1 m. Column x of row y, counted from the top, is centred on (x + 0.5, height - y - 0.5)."""
    header, _, body = path.read_bytes().partition(b"map")
    words, rows = header.split(), body.split()
    size = dict(zip(words[::2], words[1::2], strict=False))
    if (
        not rows
        or size.get(b"height") != b"%d" % len(rows)
        or {b"%d" % len(row) for row in rows} != {size.get(b"width")}
    ):
        raise InputError(
            "its rows do not match the height and width in its header. It may be cut short; copy it again."
        )
    _check_size(len(rows) * len(rows[0]))
    return _grid(np.isin(np.frombuffer(b"".join(rows), np.uint8), list(b".GS")).reshape(len(rows), -1), 1.0, (0, 0, 0))


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"it has {cells:,} cells, and the limit is {MAX_CELLS:,}. Crop it, or save it coarser.")


def _grid(free: np.ndarray, resolution: float, origin: tuple[float, float, float]) -> Walkability:
    if not free.any():
        raise InputError("it has no floor: none of its cells is free. Check `negate` and `free_thresh`.")
    return Walkability(np.where(free[::-1], WALKABLE, OCCUPIED).astype(np.uint8), resolution, np.array(origin, float))
