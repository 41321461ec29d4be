"""Grouped GRPO beside TRL's stock trainer: the same model, prompts, reward and loss."""

import tempfile
import time
from pathlib import Path
from typing import Any

from datasets import Dataset
from PIL import Image
from transformers import TrainerCallback
from trl import GRPOTrainer

from wayforge.models.backbone import chat
from wayforge.models.checkpoint import load_policy, resolve_device, save_policy
from wayforge.models.manifest import TINY
from wayforge.models.slow_fast.policy import SlowFastPolicy
from wayforge.training.grpo import GroupedGRPOTrainer, grpo_trainer
from wayforge.training.prompts import PromptPool
from wayforge.training.session import Session
from wayforge_flows.bench.request import Request
from wayforge_flows.config import RunConfig
from wayforge_flows.stage import execute
from wayforge_flows.stages.generate import Generate

_SMALL = "scenes.train.generated=8", "generate.held_out_episodes=1"


def stock_twin(grouped: GroupedGRPOTrainer, model: Any, batch: int) -> GRPOTrainer:
    """The stock trainer, set the very task that `grouped` has."""
    rows = []
    for first in range(0, len(grouped.train_dataset), batch):
        for number, prompt in enumerate(grouped.prompts(list(range(first, first + batch))), first):
            images = [Image.fromarray(part) for part in prompt if not isinstance(part, str)]
            rows.append({"number": number, "prompt": chat(prompt), "images": images})
    head = model.get_output_embeddings()
    head.bias = getattr(head, "bias", None)  # TRL reads it, and PEFT's wrapper for new tokens has none
    dataset = Dataset.from_dict({"row": range(len(rows))})
    dataset.set_transform(lambda asked: {key: [rows[row][key] for row in asked["row"]] for key in rows[0]})
    return GRPOTrainer(model, grouped.reward_funcs, grouped.args, dataset, processing_class=grouped.processing_class)


def measure(request: Request) -> list[dict]:
    presets = [request.preset] if request.preset else ["laptop", "smolvlm"]
    return [_case(preset, request.config(*_SMALL, preset=preset)) for preset in presets]


def _case(name: str, config: RunConfig) -> dict:
    """On a CPU, a pretrained model gets one step of one prompt, which takes the peer over a minute."""
    device = resolve_device(config.device)
    heavy = config.model.slow.backbone != TINY and device == "cpu"
    grpo, rates = config.grpo.model_copy(update={"steps": 1, "batch": 1} if heavy else {"steps": 8}), {}
    with tempfile.TemporaryDirectory() as scratch:
        execute(Generate(config, folder := Path(scratch)))
        save_policy(untrained := SlowFastPolicy(config.model, config.rig, config.body), folder / "policy")
        for side in ("warm-up", "ours", "peer"):
            session, policy = Session(folder / side, device=device), load_policy(folder / "policy", device)
            if untrained.slow.backbone.is_tiny:
                policy.slow.backbone.model.config.vision_config.frozen = True  # as SFT leaves it
            trainer = grpo_trainer(PromptPool(folder / "dataset", [0], policy, config.sft.noise), grpo, session)
            if side == "peer":
                trainer = stock_twin(trainer, trainer.model, grpo.batch)
            trainer.add_callback(clock := _Clock())
            session.train(trainer)
            rates[side] = grpo.steps * grpo.batch / clock.seconds
    return {
        "name": f"{name}, groups of {grpo.group}",
        "ours": rates["ours"],
        "peer": rates["peer"],
        "unit": "prompts/s",
    }


class _Clock(TrainerCallback):
    """Times the steps alone, without the saving that follows the last."""

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self._started = time.perf_counter()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.seconds = time.perf_counter() - self._started
