# TANGO's backbone, learning rate, number of trajectories and 16 nodes of 8 A100s. It has never been trained.
task: traverse
gpus: 8
zero: 3
kubernetes: {nodes: 16, pods: 256}
humanoid:
  rig: {width: 448, height: 336}
scenes:
  train: {generated: 5400, kinds: [home, office]}
generate: {episodes_a_scene: 12, episodes_a_shard: 24, plain: 0.5, variation: {recovery: 0.5}}
whole_body:
  backbone: InternRobotics/InternVLA-N1-System2 # Qwen2.5-VL-7B
  history: {budget: 1024, grids: [[12, 8], [8, 6], [6, 4]]}
  expert: {width: 1024, layers: 12, steps: 10}
sft:
  whole_body: {steps: 13000, batch: 256, micro_batch: 2, learning_rate: 1.0e-5}
evaluate: {episodes: 200}
registry: {name: humanoid}
