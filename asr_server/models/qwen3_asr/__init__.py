"""Qwen3-ASR: a windowed audio transformer, a projector and a Qwen3 decoder."""
