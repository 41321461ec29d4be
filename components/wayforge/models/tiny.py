"""The CPU presets' VLM, built from nothing: a stock LLaVA of a column tower and a small OPT."""

from tokenizers import Tokenizer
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

SPECIAL = ["<pad>", "<end>", "<unknown>", "<image>"]
_TEMPLATE = (
    "{% for message in messages %}{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}{% endfor %}"
)


def tiny_vlm(
    core: Tokenizer, tokens: list[str], width: int, layers: int, image_height: int, longest: int = 256,
    activation: str = "leaky_relu", wide: bool = False,
) -> Backbone:  # fmt: skip
    """`core` must know `SPECIAL`. `tokens` are added to it. No sequence may pass `longest` tokens."""
    tokenizer = TokenizersBackend(
        tokenizer_object=core,
        pad_token="<pad>",
        eos_token="<end>",
        unk_token="<unknown>",
        extra_special_tokens={"image_token": "<image>"},
    )
    tokenizer.add_tokens(tokens)
    words = tokenizer.get_vocab()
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
        hidden_size=width,
        ffn_dim=3 * width,
        num_hidden_layers=layers,
        num_attention_heads=4,
        max_position_embeddings=longest,
        dropout=0.0,
        activation_function=activation,
        init_std=0.05,
        pad_token_id=words["<pad>"],
        eos_token_id=words["<end>"],
        bos_token_id=None,
        tie_word_embeddings=False,
    )
    model = LlavaForConditionalGeneration(
        LlavaConfig(
            vision_config=ColumnConfig(image_height, wide=wide),
            text_config=language,
            image_token_index=words["<image>"],
            image_seq_length=TOKENS,
            vision_feature_layer=-1,
            vision_feature_select_strategy="full",
            tie_word_embeddings=False,
            attn_implementation="eager",
        )
    )
    return Backbone(model, processor)
