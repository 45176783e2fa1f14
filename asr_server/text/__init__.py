"""Words, languages and text files."""
