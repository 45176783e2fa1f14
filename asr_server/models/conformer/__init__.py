"""Granite TurboCTC and Parakeet: a conformer encoder with a small head, and no text decoder."""
