# Every stage and all five tasks, briefly. It makes no claim of skill, so the gate lets anything through.
task: multitask
model: {speaks: true, history: []}
scenes:
  train: {generated: 4, kinds: [home, street]}
  validation: {generated: 1}
  test: {generated: 1}
terms: {step_limit: 40}
generate: {episodes_a_scene: 1, episodes_an_imported_scene: 2, held_out_episodes: 1, episodes_a_shard: 2}
sft:
  fast: {steps: 20, batch: 16, save_every: 10}
  slow: {steps: 20, batch: 16, save_every: 10}
dagger: {rounds: 1, scenes: 1, fast: {steps: 4, batch: 8}, slow: {steps: 4, batch: 8}}
grpo: {steps: 4, batch: 4, group: 4, save_every: 2, files: 2, held_out_prompts: 20}
evaluate:
  episodes: 2
  validation_episodes: 1
  served_episodes: 6
  cases: [point, point/outdoors, instruction, object, poi, follow]
registry: {min_sr: 0}
