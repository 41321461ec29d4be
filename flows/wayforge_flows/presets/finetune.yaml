# A checkpoint adapted to your robot and hardened for real cameras. Set `robot` and `sft.init`.
scenes:
  train: {generated: 700}
generate:
  held_out_episodes: 60
  variation: {mount_angle: 0.04, latency: 0.15, drift: 2}
model:
  fast: {memory: [0.5, 1.5]}
sft:
  new_cameras: true
  noise: {degraded: 0.4}
  fast: {steps: 2600, learning_rate: 3.0e-3}
  slow: {steps: 1000, learning_rate: 1.5e-3}
grpo: {steps: 100, held_out_prompts: 1500}
evaluate: {episodes: 200, validation_episodes: 100, served_episodes: 8, stressed_episodes: 100}
registry: {name: finetuned}
