"""A file in, speech windows out. Knows no model."""
