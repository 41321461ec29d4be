# One checkpoint for ABot-N1's five tasks, indoors and on the street.
task: multitask
rig: # sharp enough to read a sign from 8 m
  width: 192
  height: 128
  cameras:
    - {name: left, yaw: 1.5708, centre_row: 0.375}
    - {name: front, centre_row: 0.375}
    - {name: right, yaw: -1.5708, centre_row: 0.375}
body: {max_speed: 1.5, indoor_speed: 1.0}
scenes:
  train: {generated: 880, kinds: [home, office, street, home, office, street, home, office, park, home, street]}
generate: {episodes_a_scene: 1, episodes_an_imported_scene: 30, held_out_episodes: 11, episodes_a_shard: 11}
model:
  speaks: true
  wide: true
  history: []
  slow: {width: 128, layers: 4, revisit_grace: 9, retreat_penalty: 0.5}
  fast: {width: 96}
sft:
  muon: true
  fast: {steps: 6000, batch: 32, learning_rate: 5.0e-3}
  slow: {steps: 3500, batch: 64, learning_rate: 3.0e-3}
dagger:
  rounds: 1
  scenes: 44
  weight: 0.15
  fast: {steps: 0}
  slow: {steps: 1200, batch: 64, learning_rate: 1.5e-3}
grpo: {steps: 40, batch: 32, learning_rate: 5.0e-5, files: 4, held_out_prompts: 800}
evaluate: {episodes: 200, validation_episodes: 20, served_episodes: 14}
registry: {name: multitask}
