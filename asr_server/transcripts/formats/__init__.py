"""A transcript as text, JSON or subtitles. All hold the same words."""
