# Every stage of the whole-body model, briefly. It makes no claim of skill, so the gate lets anything through.
task: traverse
humanoid:
  rig: {width: 96, height: 72}
scenes:
  train: {generated: 3, kinds: [home, office]}
  validation: {generated: 1}
  test: {generated: 1}
terms: {step_limit: 12}
generate:
  episodes_a_scene: 3
  held_out_episodes: 1
  episodes_a_shard: 5
  episodes_an_imported_scene: 6
  plain: 0.5
  variation: {recovery: 0.8}
sft:
  whole_body: {steps: 20, batch: 16, save_every: 10}
evaluate: {episodes: 2, validation_episodes: 2, served_episodes: 2, videos: 1}
registry: {name: humanoid, min_sr: 0}
