"""Model families, each behind `SupportsTranscription`."""
