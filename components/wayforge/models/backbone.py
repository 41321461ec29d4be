"""Any transformers image-text-to-text model, behind one way to encode prompts and to continue them."""

import inspect
import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

from wayforge.contracts.errors import InputError
from wayforge.models.columns import TOKENS, ColumnConfig

Prompt = list[str | np.ndarray]
"""Text and [H, W, 3] uint8 images, in reading order."""
Encoded = dict[str, torch.Tensor]
_PLAIN = ("llava", "idefics3", "smolvlm", "qwen2_vl", "qwen2_5_vl", "qwen3_5")
"""Models whose language model is told nothing of an image but its tokens."""


class Backbone:
    def __init__(self, model: Any, processor: Any) -> None:
        self.model, self.processor, self.tokenizer = model, processor, processor.tokenizer
        self.tokenizer.padding_side = "left"

    @classmethod
    def load(cls, name: str | Path, **processor_options: Any) -> "Backbone":
        """From a folder or a Hugging Face name. On the meta device, only its shape is fetched."""
        try:
            options: dict[str, Any] = {"dtype": torch.float32, "use_safetensors": True, "use_kernels": False}
            if _is_tiny(shape := AutoConfig.from_pretrained(name)):
                options["attn_implementation"] = "eager"  # on prompts this short, twice as fast as the fused kernel
            if torch.get_default_device().type == "meta":
                model = AutoModelForImageTextToText.from_config(shape)
            else:
                model = AutoModelForImageTextToText.from_pretrained(name, **options)
            return cls(model, AutoProcessor.from_pretrained(name, **processor_options))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load {name} as an image-text-to-text model: {error}") from error

    @cached_property
    def is_tiny(self) -> bool:
        return _is_tiny(self.model.config)

    @cached_property
    def takes_features(self) -> bool:
        """Whether `with_features` gives the result that the pixels would."""
        tiled = getattr(self.processor.image_processor, "do_image_splitting", False)
        return self.model.config.model_type in _PLAIN and not tiled

    @property
    def width(self) -> int:
        return self.model.config.get_text_config().hidden_size

    def check_legible(self, texts: Iterable[str]) -> None:
        """A tiny model knows only the letters that it was trained on, and would drive on without the others."""
        for text in texts if self.is_tiny else ():
            letters = [letter for letter in text.lower() if letter.isalpha()]
            if sum(letter not in self._letters for letter in letters) > len(letters) / 4:
                raise InputError(
                    f"this model was not trained on the script of {text!r:.60}. "
                    "Write it in the model's language, or use a pretrained backbone."
                )

    @cached_property
    def _letters(self) -> set[str]:
        return set("".join(self.tokenizer.get_vocab()))

    def pixels(self, images: np.ndarray) -> Encoded:
        """Images [N, H, W, 3] as `see` takes them."""
        if self.is_tiny:
            return {"pixel_values": torch.from_numpy(images).permute(0, 3, 1, 2)}
        prepared = self.processor.image_processor(images=[[image] for image in images], return_tensors="pt")
        return {
            name: prepared[name]
            for name in inspect.signature(self.model.get_image_features).parameters
            if name in prepared
        }

    def see(self, pixels: Encoded) -> torch.Tensor:
        """[N, width, rows, columns]: each image's tokens for the language model, on their grid."""
        if self.is_tiny:
            inner = self.model.model
            strips = inner.multi_modal_projector(inner.vision_tower(**pixels).last_hidden_state)
            return strips.transpose(1, 2)[:, :, None]
        tokens = torch.stack(list(self.model.get_image_features(**pixels).pooler_output)).transpose(1, 2)
        grid = pixels.get("image_grid_thw")
        aspect = 1 if grid is None else (grid[0, 1] / grid[0, 2]).item()
        rows = round(math.sqrt(tokens.shape[2] * aspect))
        if tokens.shape[2] % rows or len(tokens) != len(pixels["pixel_values"] if grid is None else grid):
            raise InputError(
                "this backbone's processor cuts an image into tiles. Turn that off in its `processor` options."
            )
        return tokens.unflatten(2, (rows, -1))

    def with_features(self, encoded: Encoded, seen: np.ndarray) -> Encoded:
        """Encoded prompts, with their pixels replaced by what `see` made of them."""
        features = torch.from_numpy(seen.reshape(*seen.shape[:2], -1).swapaxes(1, 2).reshape(-1, seen.shape[1]))
        given = {"input_ids": encoded["input_ids"], "attention_mask": encoded["attention_mask"], "features": features}
        if places := getattr(self.model.model, "get_rope_index", None):
            given["position_ids"] = places(**encoded)[0]
        return given

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.processor.save_pretrained(folder)

    def add_tokens(self, tokens: list[str]) -> None:
        self.tokenizer.add_tokens(tokens)
        if len(self.tokenizer) > self.model.get_input_embeddings().num_embeddings:
            self.model.resize_token_embeddings(len(self.tokenizer), mean_resizing=False)

    def encode(self, prompts: Sequence[Prompt], answers: Sequence[str] | None = None) -> Encoded:
        """Left-padded model inputs that end where the answer starts, or with the answer and its end token."""
        endings = [answer + self.tokenizer.eos_token for answer in answers] if answers else [""] * len(prompts)
        images = [[part for part in prompt if not isinstance(part, str)] for prompt in prompts]
        if self.is_tiny:
            return self._encode_columns(prompts, endings, images)
        texts = self.processor.apply_chat_template(
            [chat(prompt) for prompt in prompts], add_generation_prompt=True, tokenize=False
        )
        texts = [text + ending for text, ending in zip(texts, endings, strict=True)]
        bos = self.tokenizer.bos_token
        special = not (bos and texts[0].startswith(bos))
        return dict(
            self.processor(text=texts, images=images, padding=True, add_special_tokens=special, return_tensors="pt")
        )

    def _encode_columns(self, prompts: Sequence[Prompt], endings: list[str], images: list[list[np.ndarray]]) -> Encoded:
        """What the processor returns, without the per-image overhead that would outweigh so small a model."""
        slots = self.processor.image_token * TOKENS
        texts = ["".join(part if isinstance(part, str) else slots for part in prompt) for prompt in prompts]
        rows = [
            self.tokenizer.backend_tokenizer.encode(text + ending).ids
            for text, ending in zip(texts, endings, strict=True)
        ]
        ids = np.full((len(rows), max(map(len, rows))), pad := self.tokenizer.pad_token_id)
        for padded, row in zip(ids, rows, strict=True):
            padded[-len(row) :] = row
        return {
            "input_ids": torch.from_numpy(ids),
            "attention_mask": torch.from_numpy(ids != pad).long(),
            "pixel_values": torch.from_numpy(np.stack([image for own in images for image in own])).permute(0, 3, 1, 2),
        }


def _is_tiny(config: Any) -> bool:
    return isinstance(getattr(config, "vision_config", None), ColumnConfig)


def chat(prompt: Prompt) -> list[dict]:
    content = [{"type": "text", "text": part} if isinstance(part, str) else {"type": "image"} for part in prompt]
    return [{"role": "user", "content": content}]


class Continuation:
    """Runs each prompt through the model once, then extends `copies` continuations of it. Gradients flow throughout."""

    def __init__(self, model: Any, encoded: Encoded, copies: int = 1) -> None:
        device = next(model.parameters()).device
        encoded = {name: tensor.to(device) for name, tensor in encoded.items()}
        if "features" in encoded:
            encoded["inputs_embeds"] = _embedded(model, encoded.pop("input_ids"), encoded.pop("features"))
        outputs = model(**encoded, use_cache=True, logits_to_keep=1)
        self._cache_name = "cache" if "cache" in outputs else "past_key_values"  # renamed within transformers 5
        self._model, self._cache = model, outputs[self._cache_name]
        source = torch.arange(outputs.logits.shape[0] * copies, device=device) // copies
        if copies > 1:
            self._cache.reorder_cache(source)
        self._mask = encoded["attention_mask"][source]
        # Multimodal rotary positions run behind the token count, by an offset that the prompt's pass leaves here.
        offsets = next(
            (m.rope_deltas for m in (model, *_wrapped(model)) if getattr(m, "rope_deltas", None) is not None), None
        )
        if "position_ids" in encoded:
            offsets = (encoded["position_ids"].amax((0, 2)) + 1 - encoded["attention_mask"].sum(1))[:, None]
        self._offsets = None if offsets is None else offsets[source]
        self.logits = outputs.logits[source, -1].float()
        """[N x copies, vocabulary], for the token that follows the prompt."""

    def extend(self, tokens: torch.Tensor) -> torch.Tensor:
        """Append tokens [N x copies, L], and return the logits that follow each of them."""
        self._mask = torch.cat([self._mask, torch.ones_like(tokens)], 1)
        inputs = {"input_ids": tokens, "attention_mask": self._mask, self._cache_name: self._cache, "use_cache": True}
        if self._offsets is not None:
            inputs["position_ids"] = (self._mask.cumsum(1)[:, -tokens.shape[1] :] - 1 + self._offsets).expand(3, -1, -1)
        # Linear attention overwrites its cached state in place, so the backward pass needs a copy of its own.
        recurrent = tree_leaves([getattr(layer, "recurrent_states", None) for layer in self._cache.layers])
        overwritten = {state.data_ptr() for state in recurrent if state is not None}
        with torch.autograd.graph.saved_tensors_hooks(
            lambda saved: saved.detach().clone() if saved.data_ptr() in overwritten else saved.detach(),
            lambda kept: kept,
        ):
            return self._model(**inputs).logits.float()


def _embedded(model: Any, tokens: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
    """Tokens [B, L] as vectors, those of images taken in turn from `features` [T, width]."""
    words, pictured = model.get_input_embeddings()(tokens), tokens == model.config.image_token_id
    turns = (pictured.flatten().long().cumsum(0) - 1).clamp(min=0).view_as(tokens)
    return torch.where(pictured[..., None], features.to(words.dtype)[turns], words)


def _wrapped(model: Any) -> list[Any]:
    """The modules nested under `model` as `.module` or `.model`, outermost first."""
    inner = getattr(model, "module", None) or getattr(model, "model", None)
    return [inner, *_wrapped(inner)] if inner is not None else []
