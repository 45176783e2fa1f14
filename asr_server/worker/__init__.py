"""The entry of a model's process: it loads the model, and answers work items."""
