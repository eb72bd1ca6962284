# yaml-language-server: $schema=../docs/scenario.schema.json
# Which binding, instances, threads, graph, precision and runtime serve ResNet-50 best on this machine?
name: resnet50

base:
  model: resnet50
  mode: inference
  batch: 1

# On a machine with one node these all come to the baseline, and are skipped.
sweep:
  cpus: [all, "socket:*"]
  memory: [local, remote, interleave]

vary:
  instances: [2]
  runtime: [onnxruntime, openvino]
  freeze: [true]
  precision: [native-bfloat16]  # skipped on a CPU without bfloat16 instructions
  intra_op: [1, cores]
  inter_op: [1]
  onednn: [true, false]
  grappler: [false]
  grappler.remapping: [false]
  device: ["gpu:*"]

variants:
  openvino-instances: {runtime: openvino, instances: 2}
  four-cores-each: {instances: fill, cores: 4, memory: local}  # skipped with fewer cores

measure:
  budget: 270s
