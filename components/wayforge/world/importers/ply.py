"""Gaussian splats, in the PLY layout of the original 3DGS code."""

import warnings
from pathlib import Path
from typing import BinaryIO

import numpy as np
from scipy.special import expit

from wayforge.contracts.errors import InputError
from wayforge.world.splats import Splats

MAX_SPLATS = 20_000_000
_HARMONIC_0 = 0.5 / np.sqrt(np.pi)
_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_FIELDS = (
    ("x", "y", "z"),
    ("rot_0", "rot_1", "rot_2", "rot_3"),
    ("scale_0", "scale_1", "scale_2"),
    ("f_dc_0", "f_dc_1", "f_dc_2"),
    ("opacity",),
)
Elements = dict[str, tuple[int, dict[str, str]]]


def read_splats(path: Path) -> Splats:
    """In the file's own frame. Of the spherical harmonics, only degree 0 is kept."""
    try:
        with path.open("rb") as file:
            encoding, elements = _header(file)
            _refuse_other_kinds(elements)
            count, fields = elements["vertex"]
            record = np.dtype([(name, _ORDERS[encoding] + kind) for name, kind in fields.items()])
            rows = np.loadtxt(file, record, max_rows=count, ndmin=1) if encoding == "ascii" else None
            rows = np.fromfile(file, record, count) if rows is None else rows
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"it cannot be parsed as PLY ({error!s:.200}). Export or copy it again.") from error
    if len(rows) < count:
        raise InputError(f"it is cut short, at {len(rows):,} of {count:,} splats. Export or copy it again.")
    positions, rotations, scales, colours, logits = (np.column_stack([rows[name] for name in own]) for own in _FIELDS)
    with np.errstate(over="ignore", invalid="ignore"):
        scales, lengths = np.exp(scales), np.linalg.norm(rotations, axis=1, keepdims=True)
        opacities = expit(logits[:, 0])
        sound = np.isfinite(np.column_stack([positions, scales**2, colours, lengths, opacities])).all(1)
    sound &= lengths[:, 0] > 0
    if not (opacities[sound] > 0.01).any():
        raise InputError("none of its splats is both finite and visible. Check the training run that wrote it.")
    if not sound.all():
        warnings.warn(f"{path}: {(~sound).sum():,} splats are not finite; drawn without", stacklevel=2)
    looks = rotations[sound] / lengths[sound], scales[sound], np.maximum(0.5 + _HARMONIC_0 * colours[sound], 0)
    rotations, scales, colours = (array.astype(np.float32) for array in looks)
    return Splats(positions[sound].astype(float), rotations, scales, colours, opacities[sound].astype(np.float32))


def _header(file: BinaryIO) -> tuple[str, Elements]:
    """The encoding, and each element's count and its fields' numpy types."""
    if file.readline(8).strip() != b"ply":
        raise ValueError("it does not start with `ply`")
    encoding, elements, fields = "", Elements(), dict[str, str]()
    for line in file:
        match line.decode("latin-1").split():
            case ["format", name, _]:
                encoding = name
            case ["element", name, count]:
                elements[name] = int(count), (fields := {})
            case ["property", kind, name]:
                fields[name] = _TYPES.get(kind) or np.dtype(kind).str[1:]
            case ["end_header"]:
                return encoding, elements
    raise ValueError("its header has no end")


def _refuse_other_kinds(elements: Elements) -> None:
    count, fields = elements.get("vertex", (0, {}))
    missing = [name for group in _FIELDS for name in group if name not in fields]
    if "packed_position" in fields:
        raise InputError("its splats are compressed. Export them as an uncompressed 3DGS PLY.")
    if missing and elements.get("face", (0,))[0]:
        raise InputError("it is a mesh, and PLY is read only for Gaussian splats. Save it as GLB or OBJ.")
    if "scale_0" in missing and "rot_0" in missing:
        raise InputError(
            "it is a point cloud, with no Gaussian scales or rotations. Train splats from it, or mesh it as GLB or OBJ."
        )
    if missing or next(iter(elements)) != "vertex":
        cause = f"its splats lack {', '.join(missing)}" if missing else "its splats are not its first element"
        raise InputError(f"{cause}. Export them in the standard 3DGS layout.")
    if not 0 < count <= MAX_SPLATS:
        raise InputError(f"it has {count:,} splats, and a scene needs 1 to {MAX_SPLATS:,}. Prune or crop it.")
