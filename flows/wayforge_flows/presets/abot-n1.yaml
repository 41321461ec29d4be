# ABot-N1's models on point goal, tuned in full: Qwen3.5-4B slow and Qwen3.5-2B fast. It has never been trained.
# The paper gives no learning rates, batch sizes or hardware, so those are ours.
gpus: 8
zero: 3
kubernetes: {nodes: 4, pods: 256}
rig: {width: 384, height: 256}
scenes:
  train: {generated: 28000} # about the paper's 2.36 M samples for the slow system
generate: {episodes_a_shard: 40}
model:
  slow: {backbone: Qwen/Qwen3.5-4B}
  fast: {backbone: Qwen/Qwen3.5-2B, width: 512, layers: 4}
sft:
  fast: {steps: 20000, batch: 256, micro_batch: 4, learning_rate: 2.0e-5}
  slow: {steps: 9200, batch: 256, micro_batch: 4, learning_rate: 2.0e-5}
grpo: {steps: 2000, batch: 64, micro_batch: 1, learning_rate: 1.0e-6}
evaluate: {batch: 16}
