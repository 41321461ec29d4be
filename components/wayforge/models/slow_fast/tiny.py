"""The tiny slow system, whose tokens start out knowing which way they point."""

from collections.abc import Iterable

import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import LlavaForConditionalGeneration

from wayforge.models.backbone import Backbone
from wayforge.models.columns import TOKENS
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.slow_fast.smooth import code, smooth_bins
from wayforge.models.slow_fast.vocabulary import Vocabulary
from wayforge.models.tiny import SPECIAL, tiny_vlm

_OPT_POSITION_OFFSET = 2
LONGEST_TEXT, _WORDS = 400, 800  # characters of a prompt; tokens of text


def build_tiny(config: SlowFastConfig, vocabulary: Vocabulary, texts: Iterable[str] = ()) -> Backbone:
    """One that speaks learns its words from `texts`."""
    words = {token: index for index, token in enumerate(SPECIAL + vocabulary.tokens)}
    core = _word_tokenizer(texts) if config.speaks else Tokenizer(models.WordLevel(words, unk_token="<unknown>"))
    size, longest = (config.slow.width, config.slow.layers, vocabulary.rig.height), 256 + LONGEST_TEXT * config.speaks
    activation = "hardswish" if config.speaks else "leaky_relu"
    backbone = tiny_vlm(core, vocabulary.tokens, *size, longest, activation, config.wide)
    _start_smooth(backbone.model, backbone.tokenizer.get_vocab(), vocabulary, len(config.trail))
    return backbone


def _word_tokenizer(texts: Iterable[str]) -> Tokenizer:
    """A token for each common word. Others are spelt out."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unknown>"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), pre_tokenizers.Punctuation()])
    tokenizer.decoder, alphabet = decoders.Metaspace(), [chr(code) for code in range(33, 127)]
    trainer = trainers.BpeTrainer(
        vocab_size=_WORDS, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def image_positions(model: LlavaForConditionalGeneration, trail: int) -> torch.Tensor:
    """The embeddings of a prompt's positions from its first image on. The task and `2 + trail` points come before."""
    return model.model.language_model.decoder.embed_positions.weight[_OPT_POSITION_OFFSET + 1 + 2 * (2 + trail) :]


@torch.no_grad()
def _start_smooth(
    model: LlavaForConditionalGeneration, words: dict[str, int], vocabulary: Vocabulary, trail: int
) -> None:
    """Each image position also gets the code of the bearing that it shows."""
    around = smooth_bins(model, words, vocabulary, 0.3, 0.06)
    model.model.language_model.decoder.embed_positions.weight[_OPT_POSITION_OFFSET:].normal_(0, 0.2)
    strips = vocabulary.rig.column_bearings(TOKENS).ravel()
    image_positions(model, trail)[: len(strips)] = 0.3 * code(strips, around)
