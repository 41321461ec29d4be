"""Teaches the tiny front end to say what each strip shows, which the slow system builds on. Only training uses it."""

import torch
from torch import nn
from torch.nn import functional

from wayforge.models.columns import FEATURES, SignNet

_READ = 6  # one row in so many also trains the reading of signs


class Naming(nn.Module):
    SIZE = 192

    def __init__(self, wide: bool) -> None:
        super().__init__()
        self.head, self.signs = self._head(FEATURES[wide]), SignNet() if wide else None
        if wide:
            self.sign_head = self._head(SignNet.FEATURES)
        self.lexicon: torch.Tensor
        self.register_buffer("lexicon", torch.full((self.SIZE,), -1))

    def _head(self, features: int) -> nn.Linear:
        head = nn.Linear(features, self.SIZE)
        nn.init.constant_(head.bias, -6)
        return head

    def forward(
        self, images: torch.Tensor, strips: torch.Tensor, words: torch.Tensor, acting: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        """`words` [B, V, strips, K] are codes. Signs are read first in the rows that are not `acting` [B]."""
        losses = {"naming_loss": self._loss(self.head(strips), words.flatten(1, 2))}
        if self.signs:
            rows = acting.argsort(stable=True)[: len(acting) // _READ + 1]
            lettering = self.signs(images[rows].flatten(0, 1).permute(0, 3, 1, 2))
            losses["reading_loss"] = self._loss(self.sign_head(lettering), words[rows].flatten(0, 1))
        return losses

    @torch.no_grad()
    def probe(self, word: int) -> torch.Tensor:
        """Weights and a bias whose sum is not negative for a strip that may show the word. Zeros, for a new word."""
        return torch.column_stack([self.head.weight, self.head.bias + 1])[self.lexicon == word].sum(0)

    def _loss(self, logits: torch.Tensor, words: torch.Tensor) -> torch.Tensor:
        """Only the words in `lexicon` count."""
        places = torch.full((2**15,), self.SIZE, device=words.device)
        places[self.lexicon] = torch.arange(self.SIZE, device=words.device)
        shown = words.new_zeros((*words.shape[:2], self.SIZE + 1), dtype=torch.float32)
        shown, rare = shown.scatter_(2, places[words.long()], 1.0)[..., :-1], shown.new_tensor(3.0)
        return 0.15 * self.SIZE * functional.binary_cross_entropy_with_logits(logits.float(), shown, pos_weight=rare)
