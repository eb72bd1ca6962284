# yaml-language-server: $schema=../docs/scenario.schema.json
# Does ResNet-50 train faster in one process, or with a rank for each socket?
name: resnet50-training

base:
  model: resnet50
  mode: training
  batch: 8

variants:
  interleaved: {memory: interleave}
  # What one rank does alone, which the scaling efficiency is measured against.
  one-socket: {cpus: "socket:0", memory: local, batch: 4}
  # On two sockets, two batches of 4 keep the global batch at 8.
  rank-per-socket: {instances: per-socket, sync: true, memory: local, batch: 4}
  two-ranks: {instances: 2, sync: true, batch: 4}

measure:
  budget: 10m
