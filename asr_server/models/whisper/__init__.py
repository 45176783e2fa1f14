"""OpenAI's Whisper, and checkpoints fine-tuned from it."""
