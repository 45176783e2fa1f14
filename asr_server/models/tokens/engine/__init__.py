"""The two text decoders. This is the only package that imports vllm."""
