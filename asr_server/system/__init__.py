"""The machine and the process: cores, memory, GPUs, the log and helper processes."""
