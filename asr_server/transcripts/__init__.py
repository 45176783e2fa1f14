"""What is done with a finished transcript: editing it, rendering it and scoring it."""
