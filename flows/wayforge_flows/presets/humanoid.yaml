# The whole-body model, from nothing, sized for 2 hours on 2 cores.
task: traverse
humanoid:
  rig: {width: 96, height: 72}
  editing: {headroom: 0.16} # more than the model errs in judging a beam's height
scenes:
  train: {generated: 1400, kinds: [home, office]}
  validation: {generated: 34}
  test: {generated: 67}
generate:
  episodes_a_scene: 3
  episodes_an_imported_scene: 300
  held_out_episodes: 30
  episodes_a_shard: 60
  plain: 0.5
  variation: {recovery: 0.8}
sft:
  whole_body: {steps: 8000, save_every: 250}
evaluate: {episodes: 200, validation_episodes: 100, served_episodes: 6}
registry: {name: humanoid}
