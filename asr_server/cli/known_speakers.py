"""A folder of voice samples, each named after its speaker."""

import unicodedata
from dataclasses import replace
from pathlib import Path

from asr_server.batch.manifest import MEDIA_SUFFIXES
from asr_server.errors import InvalidOption
from asr_server.options import Options
from asr_server.transcript import AudioLimits


def with_known_speakers(options: Options, folder: Path) -> Options:
    """The options with the folder's samples. A bad one is refused now, not for each recording."""
    from asr_server.diarization.references import KeptSample, reference_windows

    try:
        files = [
            file
            for file in sorted(folder.iterdir())
            if file.suffix.lower() in MEDIA_SUFFIXES and not file.name.startswith(".")
        ]
        references = tuple(KeptSample(file.read_bytes()) for file in files)
    except OSError as error:
        raise InvalidOption(
            f"Cannot read {error.filename}: {error.strerror}. Check --known-speakers."
        ) from None
    if not files:
        raise InvalidOption(f"{folder} holds no voice samples. Add files such as Alice.wav.")
    names = tuple(unicodedata.normalize("NFC", file.stem) for file in files)
    options = replace(
        options, diarize=True, known_speaker_names=names, known_speaker_references=references
    )
    reference_windows(options.resolved(), AudioLimits())
    return options
