name: "search"
directory: ".."
base:
  model: "plain.py:fixed"
  args.jitter: 0.01
vary:
  args.ms: [5, 20]
measure:
  rounds: 2
  min_time: 0.1
  confirm: false
  budget: 10m
