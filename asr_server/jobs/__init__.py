"""Stored work, which outlives the connection and the server."""
