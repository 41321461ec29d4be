# Plan-Edit-Track data for the G1, and its expert's report. It trains nothing.
task: traverse
scenes:
  train: {generated: 100, kinds: [home, office]}
  test: {generated: 40}
generate: {episodes_a_scene: 3, episodes_an_imported_scene: 60, held_out_episodes: 30, episodes_a_shard: 15}
evaluate: {episodes: 120}
