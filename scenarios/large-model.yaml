# yaml-language-server: $schema=../docs/scenario.schema.json
# How much larger a batch fits on a card when idle tensors wait on the host, and at what cost?
name: large-model

base:
  model: resnet50
  mode: training
  device: "gpu:0"
  batch: 4
  grappler.memory_optimization: false  # Or Grappler would swap for the unswapped variants.

sweep:
  model: [resnet50, unet3d]
  batch: [4, 8, 64, max]
  swap: [false, true]

exclude:
  - {model: unet3d, batch: 64}

measure:
  by: [batch]  # Each swapped variant is compared with the unswapped one of its batch.
  budget: 30m
