# Point goal from nothing, on two CPU cores.
sft:
  muon: true
  fast: {steps: 3600, batch: 40, learning_rate: 6.0e-3}
  slow: {steps: 1900, batch: 64, learning_rate: 3.0e-3}
