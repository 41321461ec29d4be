"""The kinds of scene that can be generated, and how scenes are named."""

from typing import Literal, get_args

Kind = Literal["home", "office", "warehouse", "floorplan", "street", "park"]
KINDS, OUTDOORS = get_args(Kind), ("street", "park")
FURNISHED = ("home", "office", "warehouse")


def generated_name(kind: str, seed: int, furniture: str = "") -> str:
    """`home:7`, or `home:7+/models` with a folder of furniture."""
    return f"{kind}:{seed}+{furniture}" if furniture else f"{kind}:{seed}"


def recipe_of(source: str) -> tuple[str, str, str]:
    """The kind, the seed and the furniture in a generated scene's name."""
    plain, _, furniture = source.partition("+")
    kind, _, seed = plain.partition(":")
    return kind, seed, furniture


def is_generated(source: str) -> bool:
    """Whether a scene name such as `home:7` asks for a generated scene, and is not the folder of an imported one."""
    kind, seed, _ = recipe_of(source)
    return kind in KINDS and seed.isdecimal()


def region_of(source: str) -> tuple[str, str]:
    """A name such as `scenes/lab#test` as the scene and the region, which is empty for a whole scene."""
    whole, _, region = source.rpartition("#")
    return (whole, region) if whole and region in ("train", "validation", "test") else (source, "")
