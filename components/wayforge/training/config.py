"""Training budgets and reward constants."""

import math
from typing import Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from wayforge.data.noise import Noise
from wayforge.settings import Settings

MOST_ROUNDS = 4


class Schedule(Settings):
    steps: NonNegativeInt
    batch: PositiveInt
    """Samples a step; for GRPO, prompts."""
    micro_batch: PositiveInt | None = None
    """Of those, how many a GPU takes at once; gradients are accumulated. By default, its even share."""
    learning_rate: PositiveFloat
    lora_rank: NonNegativeInt = 0
    """Above 0, a pretrained backbone is tuned through LoRA, which is merged in at the end."""
    save_every: PositiveInt = 500
    """Steps between the private checkpoints that a killed run resumes from."""

    @property
    def lanes(self) -> int:
        """Micro-batches a step. They decide the samples and their order, and the number of ranks does not."""
        return self.batch // (self.micro_batch or self.batch)

    def shared_by(self, ranks: int) -> Self:
        """With its `micro_batch` settled. Raises ValueError if the ranks cannot have equal shares."""
        size = self.micro_batch or max(self.batch // ranks, 1)
        if self.batch % (size * ranks):
            raise ValueError(f"a batch of {self.batch} is not a multiple of {ranks} ranks x a micro_batch of {size}")
        return self.model_copy(update={"micro_batch": size if size < self.batch else None})


class SftConfig(Settings):
    fast: Schedule = Schedule(steps=2600, batch=64, learning_rate=4e-3)
    slow: Schedule = Schedule(steps=1400, batch=96, learning_rate=2e-3)
    whole_body: Schedule = Schedule(steps=0, batch=128, learning_rate=2.5e-3)
    """For the traverse task, which trains nothing unless this has steps."""
    questions: str | None = None
    """A file of your own video questions, which the whole-body model also learns to answer."""
    noise: Noise = Noise()
    muon: bool = False
    """Train the tiny slow-fast model by Muon in place of AdamW, unless its batch is split."""
    init: str | None = None
    """A checkpoint folder or `models:/` URI to continue from. Its own model config is used."""
    new_cameras: bool = False
    """Let `init` have other cameras than `rig`. What it knows is carried over to the nearest directions."""
    datasets: dict[str, PositiveFloat] = {}
    """More dataset folders to mix in, each with its weight."""
    generated: NonNegativeFloat = 1
    """The weight of the generated one."""

    @model_validator(mode="after")
    def _some_data(self) -> "SftConfig":
        if not (self.generated or self.datasets):
            raise ValueError("with sft.generated at 0, name a dataset in sft.datasets")
        return self


class DaggerConfig(Settings):
    """Each round lets the policy drive in fresh scenes, has the expert label what it met, and trains on."""

    rounds: int = Field(default=0, ge=0, le=MOST_ROUNDS)
    scenes: PositiveInt = 200
    """Generated for each round. Imported training scenes are driven in too."""
    weight: PositiveFloat = 0.6
    """Of all rounds' data together, beside the weights of `sft`."""
    fast: Schedule = Schedule(steps=600, batch=48, learning_rate=8e-4)
    slow: Schedule = Schedule(steps=600, batch=96, learning_rate=5e-4)


class RewardConfig(Settings):
    """ABot-N1 4.3.2 and 4.3.3, which give the forms and none of the values."""

    format_weight: NonNegativeFloat = 0.1
    target_weight: PositiveFloat = 0.5
    safety_weight: PositiveFloat = 0.4
    target_scale: PositiveFloat = 0.04
    """The kernel's squared width, in shares of the image."""
    row_weight: PositiveFloat = 2.5
    """How much more an error down the image counts than one across it: a few rows are a metre of ground."""
    missing_penalty: NonNegativeFloat = 0.5
    safe_gap: PositiveFloat = 0.35
    """d_safe, in metres beyond the robot's radius."""
    alpha: PositiveFloat = 0.1
    beta: PositiveFloat = 6.0
    floor: float = Field(default=-3.0, lt=0)
    stability: float = Field(default=0.5, gt=0, lt=1)
    """Gamma: the least share of a group's variance that the target reward must keep."""
    conflict: float = Field(default=0.3, ge=0, le=1)
    """Rho: how strongly the target and safety rewards oppose each other."""
    target_spread: PositiveFloat = 0.25
    clearance_spread: PositiveFloat = 0.1
    """The standard deviations within a group of the target reward, and of the clearance in metres."""

    @model_validator(mode="after")
    def _weights_sum_to_one(self) -> "RewardConfig":
        if not math.isclose(self.format_weight + self.target_weight + self.safety_weight, 1):
            raise ValueError("the three reward weights must sum to 1")
        return self


class GrpoConfig(Schedule):
    steps: NonNegativeInt = 240
    batch: PositiveInt = 48
    learning_rate: PositiveFloat = 2e-4
    save_every: PositiveInt = 200
    group: int = Field(default=8, ge=2)
    kl: PositiveFloat = 0.02
    temperature: PositiveFloat = 1.0
    files: PositiveInt = 10
    """How many of the dataset's files the prompts come from. Their frames and scenes are held in memory."""
    held_out_prompts: PositiveInt = 5000
    reward: RewardConfig = RewardConfig()
