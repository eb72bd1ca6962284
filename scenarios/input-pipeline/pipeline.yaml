# yaml-language-server: $schema=../../docs/scenario.schema.json
# Does a model.fit script wait for its tf.data pipeline, and which option cures that?
name: input-pipeline

base:
  command: python train.py --batch-size {batch} --latency-ms {args.latency_ms}
  batch: 32
  args: {latency_ms: 2}  # as if each image came from network storage; 0 leaves that out

vary:
  data.prefetch: [2]

variants:
  # A map that waits for storage needs more threads than there are cores.
  parallel: {data.parallel_maps: 16, data.threads: 16}

measure:
  budget: 4m
