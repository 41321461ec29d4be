"""Starts the tokens of neighbouring bins alike, so that what is learned of one carries over to the next."""

from typing import Any

import numpy as np
import torch

from wayforge.models.slow_fast.vocabulary import Vocabulary

_HARMONICS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24])


def code(angles: np.ndarray, basis: torch.Tensor) -> torch.Tensor:
    """[N, width], with a spread of about 1."""
    phases = angles[:, None] * _HARMONICS
    waves = np.hstack([np.cos(phases), np.sin(phases)]) / np.tile(_HARMONICS, 2) ** 0.5
    return torch.from_numpy(waves).to(basis) @ basis


@torch.no_grad()
def smooth_bins(model: Any, words: dict[str, int], vocabulary: Vocabulary, read: Any, written: Any) -> torch.Tensor:
    """`read` and `written` are the spreads of the input and output embeddings. Returns the basis of the bearings."""
    inputs, outputs = model.get_input_embeddings().weight, model.get_output_embeddings().weight
    around, down, away = (torch.randn(3, 2 * len(_HARMONICS), inputs.shape[1]) * 0.6).to(inputs)
    for tokens, angles, basis in (
        (vocabulary.directions, vocabulary.direction_bearings, around),
        (vocabulary.rows[:-1], np.linspace(0, np.pi, len(vocabulary.rows) - 1), down),
        (vocabulary.distances, np.linspace(0, np.pi, len(vocabulary.distances)), away),
    ):
        ids = [words[token] for token in tokens]
        outputs[ids], inputs[ids] = written * code(angles, basis), read * code(angles, basis)
    return around
