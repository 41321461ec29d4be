"""Post-training of the slow system by GRPO (ABot-N1 4.3)."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer
from trl.trainer.utils import use_adapter

from wayforge.models.backbone import Backbone, Continuation, Encoded, Prompt
from wayforge.models.slow_fast.answers import LONGEST_ANSWER, Answers
from wayforge.models.slow_fast.inputs import SlowInput
from wayforge.models.slow_fast.slow import ANSWER_LENGTH
from wayforge.training.config import GrpoConfig
from wayforge.training.prompts import PromptPool
from wayforge.training.rewards import reward, task_reward
from wayforge.training.session import Session, lora, settled


class GroupedGRPOTrainer(GRPOTrainer):
    """TRL's loss, with each prompt's images and tokens encoded once for its whole group of answers.

    Dataset rows are numbers. `prompts` turns one row of each group into its prompt, and `score` takes those rows and
    all the answers' token ids, group by group.
    """

    def __init__(
        self,
        *args: Any,
        backbone: Backbone,
        prompts: Callable[[list[int]], list[Prompt]],
        score: Callable[[list[int], list[list[int]]], np.ndarray],
        **kwargs: Any,
    ) -> None:
        def navigation(number: list[int], completion_ids: list[list[int]], **_: Any) -> np.ndarray:
            return score(number[:: self.num_generations], completion_ids)

        super().__init__(settled(backbone.model), navigation, *args, processing_class=backbone.processor, **kwargs)
        self.backbone, self.prompts = backbone, prompts

    def _prepare_inputs(self, generation_batch: list[dict]) -> dict[str, Any]:
        """Unlike the stock method this keeps groups together, and samples afresh at every step."""
        numbers = [row["number"] for row in generation_batch]
        encoded = self.backbone.encode(self.prompts(numbers[:: self.num_generations]))
        with torch.no_grad():
            answers = self._sample(encoded, self.args.seed + numbers[0])
        return self.score_answers(numbers, encoded, answers)

    def _sample(self, encoded: Encoded, seed: int) -> torch.Tensor:
        continuation = Continuation(self.model_wrapped, encoded, self.num_generations)
        logits, tokens = continuation.logits, []
        generator = torch.Generator(logits.device).manual_seed(seed)
        ended = logits.new_zeros((len(logits), 1), dtype=torch.bool)
        while True:
            cumulative = (logits / self.temperature).softmax(-1).cumsum(-1)
            draw = torch.rand(len(logits), 1, generator=generator, device=logits.device) * cumulative[:, -1:]
            tokens.append(torch.searchsorted(cumulative, draw).clamp(max=logits.shape[1] - 1))
            ended = ended | (tokens[-1] == self._tokenizer.eos_token_id)
            if len(tokens) == self.max_completion_length or (len(tokens) > ANSWER_LENGTH and self._all(ended)):
                return torch.cat(tokens, 1)
            logits = continuation.extend(tokens[-1])[:, -1]

    def _all(self, flags: torch.Tensor) -> bool:
        """On every rank, since each pass needs them all."""
        return bool(self.accelerator.gather(flags.long()).all())

    @torch.no_grad()
    def score_answers(self, numbers: list[int], encoded: Encoded, answers: torch.Tensor) -> dict[str, Any]:
        """What the stock `_compute_loss` needs for answers [prompts x group, L]."""
        ended = (answers == self._tokenizer.eos_token_id).long()
        mask = (ended.cumsum(1) - ended == 0).long()
        trimmed = [row[:length] for row, length in zip(answers.tolist(), mask.sum(1).tolist(), strict=True)]
        rewards = answers.new_tensor(self.reward_funcs[0](number=numbers, completion_ids=trimmed), dtype=torch.float32)
        groups = rewards.view(-1, self.num_generations)
        advantages = (groups - groups.mean(1, keepdim=True)) / (groups.std(1, keepdim=True) + 1e-4)
        self._metrics["train"]["reward"].append(self.accelerator.gather(rewards).mean().item())
        if self.ref_model is not None:
            reference, _ = self._log_probabilities(self.ref_model, encoded, answers)
        else:
            with use_adapter(self.accelerator.unwrap_model(self.model), adapter_name=None):
                reference, _ = self._log_probabilities(self.model_wrapped, encoded, answers)
        return {
            "prompt_ids": answers[:, :0],
            "prompt_mask": mask[:, :0],
            "images": encoded,  # the whole prompt travels in the one slot that the stock loss hands on untouched
            "completion_ids": answers,
            "completion_mask": mask,
            "advantages": advantages.flatten(),
            "ref_per_token_logps": reference,
            "num_items_in_batch": self.accelerator.gather(mask.sum()).sum(),
        }

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: torch.Tensor, *_: Any, images: Encoded, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor, None]:
        return *self._log_probabilities(model, images, input_ids), None

    def _log_probabilities(
        self, model: Any, encoded: Encoded, answers: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        continuation = Continuation(model, encoded, self.num_generations)
        logits = torch.cat([continuation.logits[:, None], continuation.extend(answers[:, :-1])], 1)
        log_probabilities = (logits / self.temperature).log_softmax(-1)
        with torch.no_grad():
            entropy = -(log_probabilities.exp() * log_probabilities).sum(-1)
        return log_probabilities.gather(-1, answers[..., None])[..., 0], entropy


def grpo_arguments(config: GrpoConfig, session: Session, speaks: bool = False) -> GRPOConfig:
    return GRPOConfig(
        **session.arguments("grpo", config, config.group),
        steps_per_generation=1,
        num_generations=config.group,
        max_completion_length=LONGEST_ANSWER if speaks else ANSWER_LENGTH,
        beta=config.kl,
        temperature=config.temperature,
        loss_type="grpo",
        shuffle_dataset=False,
        disable_dropout=True,
    )


def grpo_trainer(pool: PromptPool, config: GrpoConfig, session: Session) -> GroupedGRPOTrainer:
    """The policy must have been loaded from a folder: TRL reads the KL anchor from there."""
    policy = pool.policy
    slow, rows = policy.slow, pool.balanced(config.steps * config.batch, config.reward, session.seed)

    @lru_cache(1)
    def inputs(*numbers: int) -> tuple[SlowInput, Answers]:
        return pool.inputs(rows[list(numbers)], [session.seed, numbers[0]])

    def prompts(numbers: list[int]) -> list[Prompt]:
        return slow.prompts(inputs(*numbers)[0])

    def score(numbers: list[int], answers: list[list[int]]) -> np.ndarray:
        (given, labels), group = inputs(*numbers), len(answers) // len(numbers)
        tasks = np.repeat(given.tasks or ["point"] * len(numbers), group).tolist()
        said, labels = slow.schema.parse(tasks, answers), Answers(*(np.repeat(own, group, 0) for own in labels))
        clearance = pool.clearance(np.repeat(rows[numbers], group), said.pixel)
        own = task_reward(tasks, said, labels, policy.rig, config.reward)
        return reward(said.pixel, labels.pixel, clearance, policy.rig, policy.body.radius, config.reward, own)

    tokens = slow.backbone.tokenizer.convert_tokens_to_ids(slow.vocabulary.tokens)
    return GroupedGRPOTrainer(
        args=grpo_arguments(config, session, policy.config.speaks),
        train_dataset=Dataset.from_dict({"number": np.arange(len(rows))}),
        peft_config=lora(config.lora_rank, slow.backbone.model, tokens) if config.lora_rank else None,
        backbone=slow.backbone,
        prompts=prompts,
        score=score,
    )


def train_grpo(pool: PromptPool, config: GrpoConfig, session: Session) -> list[dict]:
    if not config.steps:
        return []
    trainer = grpo_trainer(pool, config, session)
    curves = session.train(trainer)
    if config.lora_rank:
        pool.policy.slow.backbone.model = trainer.model.merge_and_unload()
    pool.policy.ready(session.device)
    return curves
