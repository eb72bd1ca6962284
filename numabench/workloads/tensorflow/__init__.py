"""The TensorFlow backend: loading a model, making its step, and reading back its state."""
