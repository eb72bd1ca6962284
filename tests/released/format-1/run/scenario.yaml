name: "run"
directory: ".."
base:
  model: "mlp"
  args.features: 256
  args.width: 512
  args.depth: 1
vary:
  intra_op: [1]
  instances: [2]
  device: ["gpu:0"]
  smt: [false]
variants:
  broken:
    inputs.nothing.shape: [1]
measure:
  rounds: 3
  min_time: 0.03
  confirm: false
