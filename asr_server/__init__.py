"""Speech to text: our code runs the audio encoder, and vLLM runs the text decoder."""

__version__ = "0.1.0"
