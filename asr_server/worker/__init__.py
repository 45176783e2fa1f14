"""One model's process: the client that starts it, and the loop that runs inside it."""
