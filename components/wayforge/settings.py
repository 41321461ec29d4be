"""The base of every typed config."""

from pydantic import BaseModel, ConfigDict, ValidationError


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
