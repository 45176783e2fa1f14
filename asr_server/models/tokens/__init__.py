"""The recogniser for models whose encoder we run, and whose text decoder vLLM runs."""
