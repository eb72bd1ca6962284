"""The built-in models, and the loaders of saved ones."""
