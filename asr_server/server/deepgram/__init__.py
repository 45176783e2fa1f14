"""Deepgram's /v1/listen, streaming and for files."""
