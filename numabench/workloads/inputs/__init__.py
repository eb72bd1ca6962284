"""What a model is called with, whichever runtime runs it."""
