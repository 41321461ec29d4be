# ABot-N1's edge model: Qwen3.5-2B slow; DINOv2-Base and a DiT of 306M parameters fast. It has never been trained.
rig: {width: 336, height: 224}
scenes:
  train: {generated: 20000}
model:
  slow: {backbone: Qwen/Qwen3.5-2B}
  fast: {backbone: facebook/dinov2-base, width: 992, dit: {width: 992, layers: 10}}
sft:
  fast: {steps: 60000, batch: 64, learning_rate: 5.0e-5}
  slow: {steps: 30000, batch: 32, learning_rate: 2.0e-4, lora_rank: 64}
grpo: {steps: 2000, batch: 8, learning_rate: 1.0e-5, lora_rank: 32}
evaluate: {batch: 16}
