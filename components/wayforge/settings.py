"""The base of every typed config, and the YAML that users write them in."""

import re
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from wayforge.contracts.errors import InputError

_BLANKS = {"\t": "tabs", "\xa0": "no-break spaces"}


class Settings(BaseModel):
    """Immutable, and refuses unknown keys and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def explain(error: ValidationError) -> str:
    """One sentence for each wrong key."""
    problems = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"])) or "the top level"
        if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            problems.append(f"Unknown key {key}.")
        else:
            got = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r:.60})"
            problems.append(f"{key}: {problem['msg']}{got}.")
    return " ".join(problems)


class _Loader(yaml.SafeLoader):
    """YAML keeps the last of two equal keys, which would silently drop a whole section."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = [key.value for key, _ in node.value]
        for index, key in enumerate(keys):
            if key in keys[:index]:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {key} appears twice", problem_mark=node.value[index][0].start_mark
                )
        return super().construct_mapping(node, deep)

    def construct_yaml_int(self, node: yaml.ScalarNode) -> Any:
        """YAML reads 010 as 8 and 1:30 as 90. As text, they are 10 and an error to a field that wants a number."""
        return node.value if re.match(r"[-+]?0\d|.*:", node.value) else super().construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)


class _TextLoader(_Loader):
    """For files of names, where room 1.10 is not room 1.1, and a shop may be called NO."""


for _kind in ("int", "float", "bool", "timestamp"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda _, node: node.value)


def read_yaml(text: bytes | str, origin: str, as_text: bool = False) -> Any:
    """`as_text` leaves numbers and the like as they were typed."""
    try:
        return yaml.load(text, _TextLoader if as_text else _Loader)
    except yaml.YAMLError as error:
        source = getattr(getattr(error, "problem_mark", None), "buffer", None) or ""
        blanks = [name for blank, name in _BLANKS.items() if blank in source]
        advice = f"\nIt holds {' and '.join(blanks)}. Use plain spaces." if blanks else ""
        raise InputError(f"{origin} is not valid YAML: {error}{advice}") from error
