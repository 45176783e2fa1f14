"""One window from audio to segments: language, hints, diagnosis, remedies and word times."""
