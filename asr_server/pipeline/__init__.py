"""A recording or a live session from start to end: windows go out, and text comes back in order."""
