# How many requests a second can this machine serve with 99% of them done within 20 ms?
name: serving

base:
  model: mlp
  batch: 4  # items in each request
  rate: max

variants:
  batched: {batching: {size: 8, wait: 1ms}}
  one-per-node: {instances: per-node, memory: local, intra_op: cores, inter_op: 1}
  one-per-core: {instances: fill, cores: 1, intra_op: 1, inter_op: 1}
  one-per-core-batched: {instances: fill, cores: 1, intra_op: 1, inter_op: 1, batching: {size: 8}}

goal:
  limits: {p99_ms: 20}

measure:
  budget: 3m
