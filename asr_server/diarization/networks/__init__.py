"""In the worker: where in a window each voice speaks, and an embedding of how it sounds."""
