"""Make a voice sample that is fit to be kept: a few seconds of one person's speech, as a WAV."""

import io
import wave
from collections.abc import Sequence
from contextlib import closing
from typing import BinaryIO

import numpy as np

from asr_server.audio.recording import Recording
from asr_server.audio.window import FRAME, Samples, framed
from asr_server.diarization.references import LEAST_SPEECH, SHORTEST
from asr_server.errors import InvalidOption
from asr_server.options import Options
from asr_server.transcript import SAMPLE_RATE, AudioLimits, Span

KEPT_SECONDS = 20


def sample_of(
    file: BinaryIO, options: Options, limits: AudioLimits, spans: Sequence[Span] | None = None
) -> bytes:
    """From the file's first speech, or from that within the `spans`. It blocks."""
    frames: list[Samples] = []
    with closing(Recording(file, options, 30, limits)) as recording:
        for window in (window for found in iter(recording.read, None) for window in found):
            wanted, at = window.is_speech.copy(), window.positions * FRAME
            if spans is not None:
                wanted &= np.any([(start <= at) & (at < end) for start, end in spans], axis=0)
            frames += list(framed(window.samples)[wanted])
            if len(frames) * FRAME >= KEPT_SECONDS * SAMPLE_RATE:
                break
    if (length := len(frames) * FRAME / SAMPLE_RATE) < max(SHORTEST, 2 * LEAST_SPEECH):
        raise InvalidOption(
            f"There is only {length:.1f} s of this person's speech. A voice needs 2 s of them "
            "speaking alone, and 10 s is better.",
            "file",
        )
    speech = np.concatenate(frames)[: KEPT_SECONDS * SAMPLE_RATE]
    with wave.open(data := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        writer.writeframes((32767 * speech / max(1, np.abs(speech).max())).astype("<i2").tobytes())
    return data.getvalue()
