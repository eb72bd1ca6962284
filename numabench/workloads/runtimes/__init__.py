"""Runtimes other than TensorFlow's. Importing this package imports none of them."""
