"""The inputs of a TensorFlow model: what its graph needs, its records, and their tensors."""
