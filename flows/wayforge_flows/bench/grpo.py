"""Grouped GRPO beside TRL's stock trainer: the same model, prompts, reward and loss."""

import tempfile
import time
from pathlib import Path
from typing import Any

from datasets import Dataset
from PIL import Image
from trl import GRPOTrainer

from wayforge.models.backbone import chat
from wayforge.models.checkpoint import load_policy, save_policy
from wayforge.models.slow_fast.policy import SlowFastPolicy
from wayforge.training.config import GrpoConfig
from wayforge.training.grpo import GroupedGRPOTrainer, grpo_trainer
from wayforge.training.prompts import PromptPool
from wayforge.training.session import Session
from wayforge_flows.config import load_config
from wayforge_flows.stage import execute
from wayforge_flows.stages.generate import Generate


def stock_twin(grouped: GroupedGRPOTrainer, model: Any, batch: int) -> GRPOTrainer:
    """The stock trainer, set the very task that `grouped` has."""
    rows = []
    for first in range(0, len(grouped.train_dataset), batch):
        for number, prompt in enumerate(grouped.prompts(list(range(first, first + batch))), first):
            images = [Image.fromarray(part) for part in prompt if not isinstance(part, str)]
            rows.append({"number": number, "prompt": chat(prompt), "images": images})
    dataset = Dataset.from_dict({"row": range(len(rows))})
    dataset.set_transform(lambda asked: {key: [rows[row][key] for row in asked["row"]] for key in rows[0]})
    return GRPOTrainer(model, grouped.reward_funcs, grouped.args, dataset, processing_class=grouped.processing_class)


def measure_grpo() -> list[dict]:
    config, grpo = load_config("smoke-point")[0], GrpoConfig(steps=8)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        execute(Generate(config, folder))
        save_policy(SlowFastPolicy(config.model, config.rig, config.body), folder / "policy")
        rates = {}
        for name in ("warm-up", "ours", "peer"):
            session, policy = Session(folder / name), load_policy(folder / "policy")
            policy.slow.backbone.model.config.vision_config.frozen = True  # as SFT leaves it
            trainer = grpo_trainer(PromptPool(folder / "dataset", [0, 1], policy, config.sft.noise), grpo, session)
            if name == "peer":
                trainer = stock_twin(trainer, policy.slow.backbone.model, grpo.batch)
            started = time.perf_counter()
            session.train(trainer)
            rates[name] = grpo.steps * grpo.batch / (time.perf_counter() - started)
    return [{"name": "default model, groups of 8", "ours": rates["ours"], "peer": rates["peer"], "unit": "prompts/s"}]
