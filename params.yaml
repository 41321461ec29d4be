# What `dvc repro` runs. Add any key that `wayforge config` prints.
preset: laptop
seed: 0
