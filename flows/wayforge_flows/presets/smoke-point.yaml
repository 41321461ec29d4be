# Every stage of `laptop`, briefly. It makes no claim of skill, so the gate lets anything through.
scenes:
  train: {generated: 16}
  validation: {generated: 2}
  test: {generated: 2}
terms: {step_limit: 160}
generate: {held_out_episodes: 4, episodes_a_shard: 8, episodes_an_imported_scene: 8}
sft:
  fast: {steps: 30, batch: 16, save_every: 10}
  slow: {steps: 30, batch: 16, save_every: 10}
grpo: {steps: 6, batch: 4, save_every: 2, files: 2, held_out_prompts: 50}
evaluate: {episodes: 6, validation_episodes: 6, served_episodes: 6}
registry: {min_sr: 0}
