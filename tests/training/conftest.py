import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from wayforge.contracts.cameras import Rig
from wayforge.contracts.robot import Body
from wayforge.models.slow_fast.config import SlowFastConfig
from wayforge.models.slow_fast.policy import SlowFastPolicy

SMOLVLM = {
    "backbone": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
    "processor": {
        "do_image_splitting": False,
        "size": {"longest_edge": 64},
        "max_image_size": {"longest_edge": 64},
        "image_seq_len": 1,
    },
}
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}<|im_end|>{% endfor %}<|im_start|>"
)


def qwen_tokenizer():
    special = [
        "<pad>",
        "<|im_start|>",
        "<|im_end|>",
        "<|vision_start|>",
        "<|vision_end|>",
        "<|image_pad|>",
        "<|video_pad|>",
    ]
    ids = {token: index for index, token in enumerate([*special, *sorted(pre_tokenizers.ByteLevel.alphabet())])}
    core = Tokenizer(models.BPE(ids, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer = transformers.TokenizersBackend(
        tokenizer_object=core, pad_token="<pad>", eos_token="<|im_end|>", extra_special_tokens=special
    )
    names = {"image": "image_pad", "video": "video_pad", "vision_start": "vision_start", "vision_end": "vision_end"}
    return tokenizer, ids, {f"{key}_token_id": ids[f"<|{name}|>"] for key, name in names.items()}


@pytest.fixture(scope="session")
def tiny_qwen_vl(tmp_path_factory):
    """TANGO's Qwen2.5-VL architecture, at a few random weights."""
    tokenizer, ids, marks = qwen_tokenizer()
    text = {"vocab_size": len(ids), "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 1, "bos_token_id": None, "eos_token_id": 2}
    text["rope_parameters"] = {"rope_theta": 100.0, "mrope_section": [3, 3, 2]}
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
    config = transformers.Qwen2_5_VLConfig(
        text_config=text, vision_config=vision | {"fullatt_block_indexes": [0]}, **marks
    )
    folder = tmp_path_factory.mktemp("qwen-vl")
    torch.manual_seed(0)
    transformers.Qwen2_5_VLForConditionalGeneration(config).save_pretrained(folder)
    transformers.Qwen2_5_VLProcessor(
        transformers.Qwen2VLImageProcessor(), tokenizer, transformers.Qwen2VLVideoProcessor(), chat_template=TEMPLATE
    ).save_pretrained(folder)
    return {"backbone": str(folder)}


@pytest.fixture(scope="session")
def tiny_qwen(tmp_path_factory):
    """The papers' Qwen3.5 architecture, with linear and full attention, at a few random weights."""
    tokenizer, ids, marks = qwen_tokenizer()
    text = {"vocab_size": len(ids), "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 16}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 1, "layer_types": ["linear_attention", "full_attention"]}
    text |= {
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
    }
    text |= {
        "initializer_range": 0.2,
        "rope_parameters": {"rope_theta": 100.0, "partial_rotary_factor": 1.0, "mrope_section": [3, 3, 2]},
    }
    config = transformers.Qwen3_5Config(
        text_config=text,
        vision_config={
            "depth": 1,
            "hidden_size": 32,
            "intermediate_size": 32,
            "num_heads": 2,
            "out_hidden_size": 32,
            "num_position_embeddings": 16,
        },
        **marks,
    )
    images = transformers.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 1024, "longest_edge": 8192})
    folder = tmp_path_factory.mktemp("qwen")
    torch.manual_seed(0)
    transformers.Qwen3_5ForConditionalGeneration(config).save_pretrained(folder)
    transformers.Qwen3VLProcessor(
        images, tokenizer, transformers.Qwen3VLVideoProcessor(), chat_template=TEMPLATE
    ).save_pretrained(folder)
    return {"backbone": str(folder)}


@pytest.fixture
def new_policy(request):
    """A factory of untrained policies, from the names of their two backbones."""

    def make(slow="default", fast="default"):
        def system(name):
            return request.getfixturevalue("tiny_qwen") if name == "qwen" else SMOLVLM if name == "smolvlm" else {}

        config = SlowFastConfig(slow=system(slow), fast=system(fast))
        torch.manual_seed(0)
        return SlowFastPolicy(config, Rig(), Body())

    return make
