"""Whatever a program passes as audio, as a file that can be sought in."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryFile
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from asr_server.errors import InvalidOption, UnreadableAudio

Audio: TypeAlias = str | os.PathLike[str] | bytes | BinaryIO | ArrayLike | tuple[ArrayLike, int]


@contextmanager
def opened(audio: Any, sample_rate: int | None = None) -> Iterator[BinaryIO]:
    """The audio as a seekable file. It blocks. A file that the caller opened is left open."""
    if isinstance(audio, tuple) and len(audio) == 2 and isinstance(audio[1], int | np.integer):
        audio, sample_rate = audio
    with ExitStack() as stack:
        try:
            file = _as_file(audio, sample_rate, stack)
            if not getattr(file, "seekable", bool)():
                shutil.copyfileobj(file, file := stack.enter_context(TemporaryFile()))
        except OSError as error:
            name = error.filename or "the audio"
            raise UnreadableAudio(f"Cannot read {name}: {error.strerror or error}.") from None
        yield file


def _as_file(audio: Any, sample_rate: int | None, stack: ExitStack) -> BinaryIO:
    if isinstance(audio, str | os.PathLike):
        return stack.enter_context(open(audio, "rb"))
    if isinstance(audio, bytes | bytearray | memoryview):
        return io.BytesIO(audio)
    if isinstance(audio, io.TextIOBase) or getattr(audio, "closed", False):
        raise InvalidOption('The file must be open, in the binary mode "rb".', "audio")
    if hasattr(audio, "read"):
        file: BinaryIO = audio
        return file
    from scipy.io import wavfile

    samples = _samples(audio)
    if not sample_rate or not 0 < sample_rate < 10**7 or sample_rate % 1:
        raise InvalidOption(
            "An array needs its rate in Hz, as in sample_rate=16000.", "sample_rate"
        )
    wavfile.write(file := io.BytesIO(), int(sample_rate), samples)
    return file


def _samples(audio: Any) -> np.ndarray[Any, Any]:
    """An array as (samples,) or (samples, channels). The longer axis is taken for time."""
    try:
        samples = np.asarray(audio.detach().cpu() if hasattr(audio, "detach") else audio)
    except (TypeError, ValueError):
        samples = np.asarray(None)
    if (
        samples.dtype.kind not in "fiu"
        or samples.ndim not in (1, 2)
        or (samples.ndim == 2 and min(samples.shape) > 64)
    ):
        raise InvalidOption(
            "Audio is a path, bytes, a binary file, or an array of floats or integers with one "
            "or two dimensions. For several recordings, use transcribe_many.",
            "audio",
        )
    if samples.ndim == 2 and 0 < samples.shape[0] < samples.shape[1]:
        samples = samples.T
    if samples.dtype.kind == "f" or not samples.size:
        return samples.astype(np.float32, copy=False)  # loudness is levelled later, from any scale
    return samples if samples.dtype == np.int16 else _as_floats(samples)


def _as_floats(integers: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Integer samples as floats, scaled by their values: an int32 may hold 16, 24 or 32 bits."""
    floats = integers.astype(np.float32)
    if integers.dtype.kind == "u":
        # Silence is mid-range, unless signed samples were read as unsigned and jump at each zero.
        signed = integers.astype(f"i{integers.itemsize}").astype(np.float32)
        floats = min(floats, signed, key=lambda values: values.std(dtype=np.float64))
        floats -= floats.mean(dtype=np.float64)
    least_scale = 2**7 if integers.itemsize == 1 else 2**15
    floats /= max(least_scale, floats.max(), -floats.min())
    return floats
