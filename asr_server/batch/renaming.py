"""Name the speakers of a finished transcript anew, from who is heard when."""

from collections import Counter
from dataclasses import replace
from itertools import islice

from asr_server.diarization.names import letters
from asr_server.transcript import FoundTurns, Transcript, Turn

_UNMATCHED = "No voice in the recording matches the sample"  # earlier releases warned so


def named_again(transcript: Transcript, heard: FoundTurns, sampled: tuple[str, ...]) -> Transcript:
    """`heard` has the names in `sampled`, any that a server remembers, and letters for the rest."""
    names = _new_names(transcript, heard.turns, {*sampled, *heard.named})
    kept = (each for each in transcript.warnings if not each.startswith(_UNMATCHED))
    return replace(
        transcript,
        segments=tuple(s.spoken_by(names.get(s.speaker)) for s in transcript.segments),
        turns=tuple(t._replace(speaker=names[t.speaker]) for t in transcript.turns),
        warnings=tuple(dict.fromkeys([*kept, *heard.warnings])),
    )


def _new_names(transcript: Transcript, heard: list[Turn], known: set[str]) -> dict[str | None, str]:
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
    # Any other label, even "J" or "1042", is a name from a sample that is gone.
    own_letters = {*islice(letters(()), len(speakers)), *(turn.speaker for turn in heard)} - known
    free = letters(taken={*speakers, *known})
    names: dict[str | None, str] = {}
    for speaker in speakers:
        if voices.get(speaker) in known:
            names[speaker] = voices[speaker]
        else:
            names[speaker] = speaker if speaker in own_letters else next(free)
    return names
