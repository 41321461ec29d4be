# For `wayforge tracker`, which reads the `tracker` and `humanoid` settings and the kinds of `scenes.train`.
task: traverse
scenes:
  train: {kinds: [home, office]}
