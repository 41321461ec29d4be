"""The kinds of scene that can be generated, and how scenes are named."""

from typing import Literal, get_args

Kind = Literal["home", "office", "warehouse", "floorplan", "street", "park"]
KINDS, OUTDOORS = get_args(Kind), ("street", "park")


def is_generated(source: str) -> bool:
    """Whether a scene name such as `home:7` asks for a generated scene, and is not the folder of an imported one."""
    kind, _, seed = source.partition(":")
    return kind in KINDS and seed.isdecimal()


def region_of(source: str) -> tuple[str, str]:
    """A name such as `scenes/lab#test` as the scene and the region, which is empty for a whole scene."""
    whole, _, region = source.rpartition("#")
    return (whole, region) if whole and region in ("train", "validation", "test") else (source, "")
