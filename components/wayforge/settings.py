"""The base of every typed config, and the YAML that users write them in."""

from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from wayforge.contracts.errors import InputError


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


def read_yaml(text: bytes | str, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from error
