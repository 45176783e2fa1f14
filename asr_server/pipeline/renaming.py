"""Name the speakers of a finished transcript anew, from voice samples, with no transcription."""

import re
from collections import Counter
from dataclasses import replace
from string import ascii_uppercase
from typing import BinaryIO

from asr_server.audio.recording import Recording
from asr_server.options import Options
from asr_server.pipeline.flow import Flow
from asr_server.pipeline.speakers import SpeakerLabeller
from asr_server.pool.model import Model
from asr_server.transcript import Transcript, Turn

_UNNAMED = re.compile(r"[A-Z]|\d+")
_UNMATCHED = "No voice in the recording matches the sample"  # earlier releases warned so


async def named_again(
    model: Model, file: BinaryIO, transcript: Transcript, options: Options
) -> Transcript:
    recording = Recording(file, options, model.capabilities.window_seconds, model.limits)
    speakers = SpeakerLabeller(model, options, recording)
    async with model.lease(options.priority) as lease:
        await speakers.hear_references(lease)
        await speakers.hear_ahead(
            Flow(recording, options, lease, speaker_model_for=speakers.model_for, transcribe=False)
        )
    names = _new_names(transcript, speakers.all_turns(), options.known_speaker_names)
    return replace(
        transcript,
        segments=tuple(s.spoken_by(names.get(s.speaker)) for s in transcript.segments),
        turns=tuple(t._replace(speaker=names[t.speaker]) for t in transcript.turns),
        warnings=tuple(each for each in transcript.warnings if not each.startswith(_UNMATCHED)),
    )


def _new_names(
    transcript: Transcript, heard: list[Turn], known: tuple[str, ...]
) -> dict[str | None, str]:
    """Each speaker takes any name of the voice that is heard for most of their time."""
    said = [Turn(s.start, s.end, s.speaker) for s in transcript.segments if s.speaker]
    shared: Counter[tuple[str, str]] = Counter()
    for old in transcript.turns or said:
        for new in heard:
            if (overlap := min(old.end, new.end) - max(old.start, new.start)) > 0:
                shared[old.speaker, new.speaker] += overlap
    voices: dict[str, str] = {}
    for (speaker, voice), _ in shared.most_common():
        if speaker not in voices and voice not in voices.values():
            voices[speaker] = voice
    speakers = list(dict.fromkeys(turn.speaker for turn in (*said, *transcript.turns)))
    labels = [*ascii_uppercase, *map(str, range(27, 200))]
    free = (label for label in labels if label not in (*speakers, *known))
    names: dict[str | None, str] = {}
    for speaker in speakers:
        if voices.get(speaker) in known:
            names[speaker] = voices[speaker]
        else:
            is_kept = _UNNAMED.fullmatch(speaker) and speaker not in known
            names[speaker] = speaker if is_kept else next(free)
    return names
