"""Find, fetch and verify checkpoints, and read their weights and vocabularies."""
