"""The default model: each recording goes to the best model for its language."""
