"""The papers' presets on the meta device. Their backbones' shapes are written here, since a test has no hub."""

import json
import shutil

import pytest
import transformers

from wayforge_flows.config import load_config
from wayforge_flows.sizing import estimate

QWEN_2_5_VL_7B = (
    {"vocab_size": 152064, "hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28}
    | {"num_attention_heads": 28, "num_key_value_heads": 4},
    {"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16, "out_hidden_size": 3584},
)


def qwen_3_5(width, inner, layers, heads, keys, values):
    text = {"vocab_size": 248320, "hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers}
    text |= {"num_attention_heads": heads, "num_key_value_heads": keys, "linear_num_value_heads": values}
    return text, {
        "depth": 24,
        "hidden_size": 1024,
        "intermediate_size": 4096,
        "num_heads": 16,
        "out_hidden_size": width,
    }


def full_size(tiny, kind, shape, folder, **more):
    """The tiny model's folder, with a real one's config and image sizes, and no weights."""
    shutil.copytree(tiny["backbone"], folder, ignore=shutil.ignore_patterns("*.safetensors"))
    marks = {name: own for name, own in json.loads((folder / "config.json").read_text()).items() if "token_id" in name}
    kind(text_config=shape[0], vision_config=shape[1], **marks, **more).save_pretrained(folder)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    processor.image_processor.size = {"shortest_edge": 3136, "longest_edge": 2**24}
    processor.save_pretrained(folder)
    return folder


def test_tango_has_its_size_fits_its_a100s_and_does_not_fit_one(tiny_qwen_vl, tmp_path):
    folder = full_size(tiny_qwen_vl, transformers.Qwen2_5_VLConfig, QWEN_2_5_VL_7B, tmp_path / "7b")
    cluster, alone = (
        estimate(load_config("tango", overrides=[f"whole_body.backbone={folder}", setting])[0])
        for setting in ("executor=kubernetes", "gpus=1")
    )
    needs = cluster["training"]["sft.whole_body"]
    assert cluster["ranks"] == 128 and 8.29e9 < needs["parameters"] < 8.9e9
    assert needs["gpu_gb"] < 80 < alone["training"]["sft.whole_body"]["gpu_gb"]
    assert 896 / 3 < needs["a100_hours"] < 896 * 3  # the paper's


def test_abot_n1_has_its_sizes_and_fits_one_node(tiny_qwen, tmp_path):
    shapes = {"slow": qwen_3_5(2560, 9216, 32, 16, 4, 32), "fast": qwen_3_5(2048, 6144, 24, 8, 2, 16)}
    settings = [
        f"model.{system}.backbone="
        + str(full_size(tiny_qwen, transformers.Qwen3_5Config, shape, tmp_path / system, tie_word_embeddings=True))
        for system, shape in shapes.items()
    ]
    needs = estimate(load_config("abot-n1", overrides=settings)[0])["training"]
    assert [needs[key]["parameters"] for key in ("sft.slow", "sft.fast")] == pytest.approx([4.5e9, 2.2e9], rel=0.05)
    assert all(own["gpu_gb"] < 80 for own in needs.values())


def test_the_estimate_of_a_dataset_is_near_its_size(smoke, dataset):
    size = sum(file.stat().st_size for file in dataset.rglob("*.parquet")) / 1e9
    assert size / 2 < estimate(smoke)["dataset_gb"] < 2 * size
