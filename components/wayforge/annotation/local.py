"""A transformers VLM in this process, and its distillation through LoRA."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoConfig, Trainer, TrainingArguments

from wayforge.annotation.config import AnnotationConfig
from wayforge.annotation.questions import Cache, Question, digest
from wayforge.contracts.errors import InputError
from wayforge.models.backbone import Backbone, Encoded, chat
from wayforge.training.batches import positions
from wayforge.training.session import Session

Example = tuple[Question, str]


class LocalVlm:
    """Its weights are loaded when the cache first lacks an answer. It decodes greedily."""

    def __init__(self, source: str, config: AnnotationConfig, adapter: Path | None = None) -> None:
        try:
            revision = getattr(AutoConfig.from_pretrained(source), "_commit_hash", None)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load {source}: {error}\nA model on a server needs --endpoint.") from error
        files = [(own.name, own.stat().st_size, own.stat().st_mtime_ns) for own in sorted(Path(source).glob("*"))]
        self.name = (Path(source).resolve().name if files else source) + " (distilled)" * bool(adapter)
        self.identity = digest(self.name, revision, files, config.processor, adapter and adapter.name)
        self._source, self._config, self._adapter = source, config, adapter
        self._device = "cuda" if torch.cuda.is_available() else "cpu"

    def _load(self) -> Backbone:
        backbone = Backbone.load(self._source, **self._config.processor)
        if not backbone.processor.chat_template:
            raise InputError(f"{self._source} has no chat template. Use a model that is tuned to follow instructions.")
        if getattr(backbone.processor.image_processor, "do_image_splitting", False):  # views are smaller than a tile
            backbone.processor.image_processor.do_image_splitting = self._config.processor.get(
                "do_image_splitting", False
            )
        return backbone

    @cached_property
    def _backbone(self) -> Backbone:
        backbone = self._load()
        if self._adapter:
            backbone.model = PeftModel.from_pretrained(backbone.model, self._adapter).merge_and_unload()
        backbone.model.to(self._device).eval()
        return backbone

    def answer(self, questions: Sequence[Question]) -> Iterator[tuple[int, str]]:
        for first in range(0, len(questions), self._config.parallel):
            batch, model, tokenizer = (
                questions[first:][: self._config.parallel],
                self._backbone.model,
                self._backbone.tokenizer,
            )
            encoded = {name: own.to(self._device) for name, own in _encode(self._backbone, batch).items()}
            ends = {tokenizer.eos_token_id, *np.ravel(model.generation_config.eos_token_id).tolist()} - {None}
            tokens = model.generate(
                **encoded,
                do_sample=False,
                max_new_tokens=max(own.longest for own in batch),
                eos_token_id=list(ends),
                pad_token_id=tokenizer.pad_token_id,
            )[:, encoded["input_ids"].shape[1] :]
            for number, (question, row) in enumerate(zip(batch, tokens, strict=True), first):
                yield number, tokenizer.decode(row[: question.longest], skip_special_tokens=True)

    def distilled(self, examples: Callable[[], Iterator[Example]], cache: Cache) -> "LocalVlm":
        """This model, tuned to give those answers. A stopped training resumes, and a finished one is reused."""
        taught = digest(self.identity, self._config.schedule, [own.key(answer) for own, answer in examples()])
        folder = cache.folder / f"student-{taught[:16]}"
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                work, steps = folder.with_suffix(".work"), self._config.steps
                session = Session(
                    work, device=self._device, progress=lambda done: cache.progress(f"  step {done} of {steps}")
                )
                self._train(list(examples()), session).save_pretrained(work / "adapter")
                (work / "adapter").rename(folder)
                shutil.rmtree(work)
        return LocalVlm(self._source, self._config, folder)

    def _train(self, examples: list[Example], session: Session) -> PeftModel:
        """Only the language model is adapted, and only the answers are scored."""
        backbone, schedule = self._load(), self._config.schedule
        language = set(backbone.model.get_decoder().modules())
        layers = [
            name for name, own in backbone.model.named_modules() if own in language and isinstance(own, torch.nn.Linear)
        ]
        torch.manual_seed(session.seed)
        model = get_peft_model(
            backbone.model, LoraConfig(r=schedule.lora_rank, lora_alpha=2 * schedule.lora_rank, target_modules=layers)
        )
        order = np.random.default_rng(session.seed).permutation(len(examples))

        def collate(rows: list[dict]) -> Encoded:
            questions, answers = zip(*(examples[order[row["position"] % len(order)]] for row in rows), strict=True)
            return _answered(_encode(backbone, questions), answers, backbone.tokenizer)

        arguments = TrainingArguments(**session.arguments("steps", schedule), train_sampling_strategy="sequential")
        session.train(Trainer(model, arguments, collate, positions(schedule)))
        return model


def _encode(backbone: Backbone, questions: Sequence[Question]) -> Encoded:
    """One job's questions either all have pictures, or have none, which processors refuse."""
    prompts = [question.prompt for question in questions]
    if not all(isinstance(part, str) for part in prompts[0]):
        return backbone.encode(prompts)
    texts = backbone.processor.apply_chat_template(list(map(chat, prompts)), add_generation_prompt=True, tokenize=False)
    return dict(backbone.tokenizer(texts, padding=True, add_special_tokens=False, return_tensors="pt"))


def _answered(prompts: Encoded, answers: Sequence[str], tokenizer: Any) -> Encoded:
    """The answers are tokenised apart, as they will be generated: a prompt's last word must not run into them."""
    endings = [answer + tokenizer.eos_token for answer in answers]
    said = tokenizer(endings, add_special_tokens=False, padding=True, padding_side="right", return_tensors="pt")
    ids, unscored = said["input_ids"], torch.full_like(prompts["input_ids"], -100)
    tails = {name: 0 * ids for name in prompts if name.endswith("token_type_ids")}
    tails |= {"input_ids": ids, "attention_mask": said["attention_mask"]}
    labels = torch.cat([unscored, ids.masked_fill(said["attention_mask"] == 0, -100)], 1)
    return prompts | {name: torch.cat([prompts[name], tail], 1) for name, tail in tails.items()} | {"labels": labels}
