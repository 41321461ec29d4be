"""The kinds of scene that can be generated."""

from typing import Literal, get_args

Kind = Literal["home", "office", "warehouse", "floorplan"]
KINDS = get_args(Kind)


def is_generated(source: str) -> bool:
    """Whether a scene name such as `home:7` asks for a generated scene, and is not the folder of an imported one."""
    kind, _, seed = source.partition(":")
    return kind in KINDS and seed.isdecimal()
