"""The CPU presets' VLM, built from nothing: a stock LLaVA of a column tower and a small OPT."""

import numpy as np
import torch
from tokenizers import Tokenizer, models
from transformers import (
    CLIPImageProcessor,
    LlavaConfig,
    LlavaForConditionalGeneration,
    LlavaProcessor,
    OPTConfig,
    TokenizersBackend,
)

from wayforge.models.backbone import Backbone
from wayforge.models.columns import TOKENS, ColumnConfig
from wayforge.models.slow_fast.config import SlowConfig
from wayforge.models.slow_fast.vocabulary import Vocabulary

_TEMPLATE = (
    "{% for message in messages %}{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}{% endfor %}"
)
_HARMONICS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24])
_OPT_POSITION_OFFSET = 2


def build_tiny(config: SlowConfig, vocabulary: Vocabulary, first_image_position: int) -> Backbone:
    special = ["<pad>", "<end>", "<unknown>", "<image>"]
    words = {token: index for index, token in enumerate(special + vocabulary.tokens)}
    tokenizer = TokenizersBackend(
        tokenizer_object=Tokenizer(models.WordLevel(words, unk_token="<unknown>")),
        pad_token="<pad>",
        eos_token="<end>",
        unk_token="<unknown>",
        extra_special_tokens={"image_token": "<image>"},
    )
    tokenizer.add_tokens(vocabulary.tokens)
    processor = LlavaProcessor(
        CLIPImageProcessor(do_resize=False, do_center_crop=False, do_rescale=False, do_normalize=False),
        tokenizer,
        patch_size=1 << 16,  # larger than any image, so that the token count is the constant below
        num_additional_image_tokens=TOKENS,
        vision_feature_select_strategy="full",
        chat_template=_TEMPLATE,
    )
    language = OPTConfig(
        vocab_size=len(words),
        hidden_size=config.width,
        ffn_dim=3 * config.width,
        num_hidden_layers=config.layers,
        num_attention_heads=4,
        max_position_embeddings=256,
        dropout=0.0,
        activation_function="leaky_relu",
        init_std=0.05,
        pad_token_id=words["<pad>"],
        eos_token_id=words["<end>"],
        bos_token_id=None,
        tie_word_embeddings=False,
    )
    model = LlavaForConditionalGeneration(
        LlavaConfig(
            vision_config=ColumnConfig(vocabulary.rig.height),
            text_config=language,
            image_token_index=words["<image>"],
            image_seq_length=TOKENS,
            vision_feature_layer=-1,
            vision_feature_select_strategy="full",
            tie_word_embeddings=False,
            attn_implementation="eager",
        )
    )
    _start_smooth(model, words, vocabulary, first_image_position)
    return Backbone(model, processor)


@torch.no_grad()
def _start_smooth(
    model: LlavaForConditionalGeneration, words: dict[str, int], vocabulary: Vocabulary, first_image: int
) -> None:
    """Start neighbouring bins alike, and give each image position the code of the bearing that it shows."""
    width = model.config.text_config.hidden_size

    def code(angles: np.ndarray, basis: torch.Tensor) -> torch.Tensor:
        phases = angles[:, None] * _HARMONICS
        waves = np.hstack([np.cos(phases), np.sin(phases)]) / np.tile(_HARMONICS, 2) ** 0.5
        return torch.from_numpy(waves).float() @ basis

    around, down, away = torch.randn(3, 2 * len(_HARMONICS), width) * 0.6
    inputs, outputs = model.get_input_embeddings().weight, model.get_output_embeddings().weight
    for tokens, angles, basis in (
        (vocabulary.directions, vocabulary.direction_bearings, around),
        (vocabulary.rows[:-1], np.linspace(0, np.pi, len(vocabulary.rows) - 1), down),
        (vocabulary.distances, np.linspace(0, np.pi, len(vocabulary.distances)), away),
    ):
        ids = [words[token] for token in tokens]
        inputs[ids], outputs[ids] = 0.3 * code(angles, basis), 0.06 * code(angles, basis)
    positions = model.model.language_model.decoder.embed_positions.weight[_OPT_POSITION_OFFSET:].normal_(0, 0.2)
    strips = vocabulary.rig.column_bearings(TOKENS).ravel()
    positions[first_image : first_image + len(strips)] = 0.3 * code(strips, around)
