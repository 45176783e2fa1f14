"""OpenAI's audio API over the pipeline."""
