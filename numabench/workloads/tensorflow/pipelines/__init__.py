"""Watching the tf.data pipelines of a user's own code."""
