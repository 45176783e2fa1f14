"""One recording from start to end: windows out, segments back, in order."""
