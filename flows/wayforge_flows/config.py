"""A run's config: the defaults, then a preset, then a file, then `--set`."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from importlib import resources
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)
from pydantic_core import to_jsonable_python

from wayforge.contracts.cameras import Rig
from wayforge.contracts.errors import InputError
from wayforge.contracts.robot import Body
from wayforge.machine import cores
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.whole_body.config import WholeBodyConfig
from wayforge.robots.g1.config import Humanoid
from wayforge.rollout.terms import Terms, Variation
from wayforge.settings import Settings, explain, read_yaml
from wayforge.tasks.cases import CASES, CaseName
from wayforge.tasks.splits import SPLITS, SceneSet
from wayforge.training.config import DaggerConfig, GrpoConfig, SftConfig
from wayforge.training.tracker.config import TrackerTraining
from wayforge.world.procedural.kinds import region_of
from wayforge_flows.cluster.config import Cluster

DEFAULT_PRESET = "laptop"
FREE_FORM = "processor", "datasets", "selector", "cases"  # settings whose keys are the user's own
_PRESETS = resources.files("wayforge_flows") / "presets"


class Scenes(Settings):
    train: SceneSet = SceneSet(generated=1200, kinds=("home", "office", "warehouse", "home", "office", "floorplan"))
    validation: SceneSet = SceneSet(generated=100)
    test: SceneSet = SceneSet(generated=100)
    site: str | None = None
    """One imported scene, whose middle also trains, and whose two ends alone validate and test."""

    @model_validator(mode="after")
    def _none_empty(self) -> "Scenes":
        for split in SPLITS:
            if not (getattr(self, split).generated or getattr(self, split).imported):
                raise ValueError(f"{split} needs at least one scene")
        return self


class GenerateConfig(Settings):
    episodes_a_scene: PositiveInt = 2
    episodes_an_imported_scene: PositiveInt = 300
    held_out_episodes: PositiveInt = 200
    """Recorded in the test scenes, for open-loop figures. Never trained on."""
    episodes_a_shard: PositiveInt = 80
    variation: Variation = Variation()
    cases: dict[CaseName, NonNegativeFloat] = {name: case.share for name, case in CASES.items() if case.share}
    """For `multitask`: the episodes of each that stand for one of the above, in every scene that suits it."""
    plain: float = Field(default=0, ge=0, le=1)
    """The share of the G1's routes that have no obstacles."""
    filtered: bool = True
    """Off, the G1's motions are kept without being tracked, even those that collide."""


class EvaluateConfig(Settings):
    episodes: PositiveInt = 300
    validation_episodes: PositiveInt = 200
    batch: PositiveInt = 50
    """Episodes stepped together."""
    served_episodes: PositiveInt = 24
    cases: tuple[CaseName, ...] = Field(default=tuple(CASES), min_length=1)
    """For `multitask`: the report's rows. Those with a control gate too; the others have a quarter of `episodes`."""
    videos: NonNegativeInt = 4
    """Of the G1, in its report."""
    stressed_episodes: NonNegativeInt = 0
    """For each row of the report's table of robustness."""
    logs: tuple[str, ...] = ()
    """Datasets from `wayforge data import`. Their validation recordings gate, and their test ones are reported."""


class RegistryConfig(Settings):
    name: str = Field(default="navigator", pattern=r"^[\w.-]+$")
    min_sr: float = Field(default=0.5, ge=0, le=1)
    """The validation success rate below which nothing becomes champion."""
    max_waypoint_error: PositiveFloat | None = None
    """On `evaluate.logs`, in metres. With or without it, a candidate may not be clearly worse than the champion."""

    @property
    def champion(self) -> str:
        return f"models:/{self.name}@champion"


class RunConfig(Settings):
    task: Literal["point", "multitask", "traverse"] = "point"
    """`multitask` is point goal and the four tasks in words."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    workers: NonNegativeInt = 0
    """Processes, or threads while training. 0 is one for each core."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    bfloat16: bool = True
    """Train in it, where the hardware has it."""
    gpus: NonNegativeInt = 0
    """That train, on each node. At 0, one process uses what it finds. With `device=cpu` they are processes."""
    zero: Literal[2, 3] = 2
    """DeepSpeed's stage, for more than one of them."""
    executor: Literal["local", "kubernetes"] = "local"
    kubernetes: Cluster = Cluster()
    renderer: Literal["cpu", "cuda", "isaac"] = "cpu"
    robot: str | None = None
    """A profile's file or name. It sets `rig` and `body`, or for the traverse task `humanoid.rig`."""
    rig: Rig = Rig()
    body: Body = Body()
    humanoid: Humanoid = Humanoid()
    """The robot of the traverse task. `rig` and `body` are the planar robot's."""
    scenes: Scenes = Scenes()
    terms: Terms = Terms()
    generate: GenerateConfig = GenerateConfig()
    model: SlowFastConfig = SlowFastConfig()
    whole_body: WholeBodyConfig = WholeBodyConfig()
    """The model of the traverse task. `model` is the planar robot's."""
    sft: SftConfig = SftConfig()
    dagger: DaggerConfig = DaggerConfig()
    grpo: GrpoConfig = GrpoConfig()
    tracker: TrackerTraining = TrackerTraining()
    evaluate: EvaluateConfig = EvaluateConfig()
    registry: RegistryConfig = RegistryConfig()
    export: str | None = None
    """The checkpoint folder or `models:/` URI that is exported or assessed. By default, the champion."""

    @property
    def planar(self) -> bool:
        return self.task != "traverse"

    @property
    def trains(self) -> bool:
        return self.planar or bool(self.sft.whole_body.steps or self.sft.init)

    @property
    def processes(self) -> int:
        """That simulate. Each would start an Isaac Sim of its own."""
        return self.workers or (1 if self.renderer == "isaac" else cores())

    @property
    def released(self) -> str:
        return self.export or self.registry.champion

    @property
    def ranks(self) -> int:
        return max(self.gpus, 1) * (self.kubernetes.nodes if self.executor == "kubernetes" else 1)

    def shared(self, key: str) -> Any:
        """The schedule at `key`, such as `sft.slow`, with its batch shared among the ranks."""
        schedule = attrgetter(key)(self)
        try:
            return schedule.shared_by(self.ranks) if schedule.steps else schedule
        except ValueError as error:
            raise InputError(f"{key}: {error}. Change its batch or its micro_batch.") from error

    @model_validator(mode="after")
    def _consistent(self) -> "RunConfig":
        self.rig.check_on(self.body)
        for key in ("sft.fast", "sft.slow", "grpo") if self.planar else ("sft.whole_body",):
            self.shared(key)
        if self.dagger.rounds and not self.planar:
            raise ValueError("dagger is for the planar robot")
        for key in ("dagger.fast", "dagger.slow") if self.dagger.rounds else ():
            self.shared(key)
        if self.task == "multitask" and not self.model.speaks:
            raise ValueError("the task multitask needs model.speaks")
        if self.generate.cases.get("poi/unseen"):
            raise ValueError("generate.cases may not hold poi/unseen, whose names must never be trained on")
        if self.registry.max_waypoint_error and not self.evaluate.logs:
            raise ValueError("registry.max_waypoint_error needs a dataset in evaluate.logs")
        if not self.planar and any(
            region_of(own)[1] for split in SPLITS for own in getattr(self.scenes, split).imported
        ):
            raise ValueError("only the planar robot can split a site by region")
        return self


def preset_names() -> list[str]:
    return sorted(entry.name.removesuffix(".yaml") for entry in _PRESETS.iterdir() if entry.name.endswith(".yaml"))


def load_config(
    preset: str | None = None,
    file: str | Path | None = None,
    overrides: Sequence[str] | None = None,
    workspace: str | Path | None = None,
) -> tuple[RunConfig, Path]:
    """The config, and the workspace, which is `runs/<preset>` unless given. A file may name its own `preset`."""
    try:
        written = _mapping(Path(file).read_bytes(), str(file)) if file else {}
    except OSError as error:
        raise InputError(f"cannot read the config {file}: {error.strerror}. Check the path.") from error
    named = written.pop("preset", DEFAULT_PRESET)
    preset = preset or named
    if preset not in preset_names():
        raise InputError(f"there is no preset {preset!r}. Choose one of: {', '.join(preset_names())}.")
    layers = [(f"preset {preset}", _mapping((_PRESETS / f"{preset}.yaml").read_bytes(), preset)), (str(file), written)]
    layers += [(f"--set {override}", _nested(override)) for override in overrides or ()]
    merged = RunConfig().model_dump(mode="json")
    merged["humanoid"]["tracker"] = os.environ.get("WAYFORGE_TRACKER") or None
    merged["executor"] = os.environ.get("WAYFORGE_EXECUTOR") or "local"
    for origin, layer in layers:
        _merge(merged, layer, origin)
        if layer.get("robot"):
            _merge(merged, _robot(str(layer["robot"]), merged["task"]), origin)
            _merge(merged, layer, origin)  # what the layer says itself still holds
    if isinstance(merged["scenes"], dict) and merged["scenes"]["site"]:
        _share_site(merged["scenes"])
    try:
        return RunConfig.model_validate(merged), Path(workspace or Path("runs", preset))
    except ValidationError as error:
        raise InputError(f"the config{f' from {file}' if file else ''} is wrong. {explain(error)}") from error


def _robot(name: str, task: str) -> dict:
    from wayforge.robots.profile import read_profile

    profile = read_profile(name)
    cameras = {"rig": to_jsonable_python(profile.rig)}
    return cameras | {"body": asdict(profile.body)} if task != "traverse" else {"humanoid": cameras}


def _share_site(scenes: dict) -> None:
    for split in SPLITS:
        own, region = scenes[split], f"{Path(str(scenes['site'])).expanduser().absolute()}#{split}"
        own["imported"] = list(dict.fromkeys([*(own["imported"] or ()), region]))
        own["generated"] *= split == "train"


def with_settings(config: RunConfig, changes: dict) -> RunConfig:
    merged = config.model_dump(mode="json")
    _merge(merged, changes, "changes")
    return RunConfig.model_validate(merged)


def _mapping(text: bytes, origin: str) -> dict:
    parsed = read_yaml(text, origin) or {}
    if not isinstance(parsed, dict):
        raise InputError(f"{origin} must hold `key: value` lines. `wayforge config` prints an example.")
    return parsed


def _nested(override: str) -> dict:
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"--set {override} has no value. Write it as KEY=VALUE, such as sft.slow.steps=100.")
    value = read_yaml(text, f"--set {override}")
    for name in reversed(key.strip().split(".")):
        value = {name: value}
    return value


def _merge(base: dict, layer: dict, origin: str, path: str = "") -> None:
    """Sections merge; lists and free-form mappings, whose default is empty, are replaced."""
    for key, value in layer.items():
        if key not in base:
            raise InputError(f"{origin}: unknown key {path}{key}. The keys there are: {', '.join(base)}.")
        if isinstance(base[key], dict) and key not in FREE_FORM and isinstance(value, dict | None):
            _merge(base[key], value or {}, origin, f"{path}{key}.")
        else:
            base[key] = [value] if isinstance(base[key], list) and isinstance(value, str | int) else value
