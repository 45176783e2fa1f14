"""Audio as text, the way that OpenAI's clients send a voice sample and a job stores one."""

import base64
from urllib.parse import unquote_to_bytes


def data_url(audio: bytes) -> str:
    return f"data:application/octet-stream;base64,{base64.b64encode(audio).decode()}"


def from_data_url(url: str) -> bytes:
    """Raises ValueError."""
    head, _, data = url.strip().partition(",")
    if not head.lower().startswith("data:"):
        raise ValueError("it is not a data URL")
    return base64.b64decode(data) if head.lower().endswith(";base64") else unquote_to_bytes(data)
