"""Teaches the tiny slow model where to look, which a pretrained one already knows.

In the first layer, one head looks from each word to the strips that show it. In the third, one looks from the end of
the prompt to what the words refer to. Where no view shows it, they look at the task's token.
"""

from functools import lru_cache

import numpy as np
import torch

from wayforge.models.backbone import Backbone, Encoded
from wayforge.models.columns import TOKENS
from wayforge.rollout.labels import word_code


def guides(
    backbone: Backbone, lexicon: frozenset[int], shown: np.ndarray, focus: np.ndarray, encoded: Encoded
) -> torch.Tensor:
    """[B, 2, T, T]: for each layer and each token, the tokens that it should attend to. None teaches nothing."""
    ids = encoded["input_ids"].numpy()
    wanted, openers = np.zeros((len(ids), 2, *[ids.shape[1]] * 2), bool), (encoded["labels"] < 0).sum(1) - 1
    starts, firsts = encoded["attention_mask"].argmax(1), (ids == backbone.model.config.image_token_id).argmax(1)
    shown = shown.reshape(len(ids), shown.shape[1] * TOKENS, -1)
    for row, (view, across, _) in enumerate(focus):
        if not np.isnan(view):
            place = firsts[row] + int(view) * TOKENS + min(int(across * TOKENS), TOKENS - 1)
            wanted[row, 1, openers[row], place if view >= 0 else starts[row]] = True
        text = firsts[row] + shown.shape[1]
        words = ["", *(own.lstrip("▁") for own in backbone.tokenizer.convert_ids_to_tokens(ids[row, text:])), ""]
        for at, (before, word, after) in enumerate(zip(words, words[1:], words[2:], strict=False), text):
            if codes := lexicon & _codes(before, word, after):
                strips = np.flatnonzero((shown[row, ..., None] == list(codes)).any((1, 2)))
                wanted[row, 0, at, firsts[row] + strips if len(strips) else starts[row]] = True
    return torch.from_numpy(wanted)


@lru_cache(2**14)
def _codes(before: str, word: str, after: str) -> set[int]:
    """Of the phrases that a word may be part of."""
    phrases = word, f"{before} {word}", f"{word} {after}", f"{word.upper()} sign"
    return set(map(word_code, phrases)) if word.isalpha() else set()


def guidance_loss(attentions: tuple[torch.Tensor, ...], wanted: torch.Tensor) -> torch.Tensor:
    """Summed over the batch."""
    heads = torch.stack([attentions[0][:, 0], attentions[:3][-1][:, 0]], 1).float()
    return -(((heads * wanted).sum(-1) + 1e-4).log() * wanted.any(-1)).sum()
