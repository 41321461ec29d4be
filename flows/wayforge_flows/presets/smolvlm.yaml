# The slow system from pretrained SmolVLM2-256M, tuned through LoRA, on larger images. For one GPU, or patience.
rig: {width: 192, height: 128}
model:
  slow:
    backbone: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
    processor: {do_image_splitting: false, size: {longest_edge: 256}, max_image_size: {longest_edge: 256}, image_seq_len: 16}
sft:
  slow: {steps: 6000, batch: 32, learning_rate: 4.0e-4, lora_rank: 32}
grpo: {steps: 500, batch: 8, learning_rate: 2.0e-5, lora_rank: 16}
evaluate: {batch: 25}
