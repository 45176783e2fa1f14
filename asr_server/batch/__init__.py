"""Many recordings in one run: what to read, where to write, and what is already done."""
