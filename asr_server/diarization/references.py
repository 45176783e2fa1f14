"""Read the samples of known speakers' voices, and refuse those that cannot serve."""

import io
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace

from asr_server.audio.recording import Recording
from asr_server.audio.window import Window
from asr_server.diarization.snippets import Snippets, SpeakerModel
from asr_server.errors import InvalidOption, TooLarge, UnreadableAudio
from asr_server.options import Options
from asr_server.transcript import AudioLimits, seconds

SHORTEST, LONGEST, LEAST_SPEECH = 1.5, 60, 1.0  # seconds


class KeptSample(bytes):
    """A sample that serves many recordings. It keeps its embeddings, so is heard only once."""

    def __init__(self, data: bytes) -> None:
        self.heard: dict[SpeakerModel, list[Snippets]] = {}


def reference_windows(
    options: Options, limits: AudioLimits, numbers: Iterable[int] | None = None
) -> list[list[Window]]:
    """The speech in each reference, or in those with these `numbers`. It blocks."""
    found, samples = [], options.known_speaker_references
    for number in range(len(samples)) if numbers is None else numbers:
        audio = samples[number]
        try:
            found.append(_windows(audio, replace(limits, seconds=LONGEST)))
        except InvalidOption as fault:
            name = options.known_speaker_names[number]
            raise InvalidOption(
                f"The voice sample for {name[:100]!r} (known_speaker_references[{number}]) "
                f"{fault}. Use 2 to {LONGEST} s of that person speaking alone.",
                "known_speaker_references",
            ) from None
    return found


def _windows(audio: bytes, limits: AudioLimits) -> list[Window]:
    try:
        with closing(Recording(io.BytesIO(audio), Options(), 30, limits)) as recording:
            windows = [window for some in iter(recording.read, None) for window in some]
    except UnreadableAudio:
        raise InvalidOption("is not audio") from None
    except TooLarge:
        raise InvalidOption("is too long or too large") from None
    if (length := seconds(recording.duration)) < SHORTEST:
        raise InvalidOption(f"is too short: {length:.1f} s")
    if (speech := sum(window.speech_seconds for window in windows)) < LEAST_SPEECH:
        raise InvalidOption(f"has only {speech:.1f} s of speech" if speech else "has no speech")
    return windows
