"""The routes under /v1/audio/jobs."""
