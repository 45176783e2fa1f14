"""Fun-ASR-Nano and Fun-ASR-MLT-Nano: a SenseVoice encoder, an adaptor and a Qwen3 decoder."""
