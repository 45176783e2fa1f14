"""The header that makes raw audio a WAV file."""

import struct

from asr_server.audio.raw import WIDTHS, Codec

HEADER_BYTES = 44
_TAGS: dict[Codec, int] = {"pcm_s16le": 1, "pcm_f32le": 3, "pcm_alaw": 6, "pcm_mulaw": 7}


def wav_header(codec: Codec, rate: int, channels: int, file_bytes: int | None = None) -> bytes:
    """With no `file_bytes` the sizes are 0, which means that the audio goes on to the end."""
    width = WIDTHS[codec]
    format = (_TAGS[codec], channels, rate, rate * channels * width, channels * width, 8 * width)
    whole, data = (file_bytes - 8, file_bytes - HEADER_BYTES) if file_bytes else (0, 0)
    fields = (b"RIFF", whole, b"WAVEfmt ", 16, *format, b"data", data)
    return struct.pack("<4sI8sIHHIIHH4sI", *fields)
