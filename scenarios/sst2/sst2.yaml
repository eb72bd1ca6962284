# yaml-language-server: $schema=../../docs/scenario.schema.json
# What does int8 gain on DistilBERT, and what does it cost? docs/quality.md has the download.
name: sst2

base:
  model: sentiment.onnx
  inputs: dev.jsonl

sweep:
  runtime: [onnxruntime, openvino]
  precision: [float32, int8]

quality:
  labels: label
  keep: 99%
  calibration: train.jsonl

measure:
  budget: 3m
