"""The asr-server command."""
