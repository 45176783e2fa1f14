"""Which language to decode a window in."""

from collections import defaultdict
from collections.abc import Sequence

from asr_server.families.base import Encoded
from asr_server.window import Window


def vote(windows: Sequence[Window], heard: Sequence[Encoded]) -> str | None:
    """The likeliest language, each window counting by its seconds of believable speech."""
    tally: dict[str, float] = defaultdict(float)
    for window, audio in zip(windows, heard, strict=True):
        weight = (window.speech_seconds or window.seconds) * (1.01 - (audio.no_speech_prob or 0))
        for language, probability in audio.languages.items():
            tally[language] += weight * probability
    return max(tally, key=tally.__getitem__, default=None)


def contenders(
    window: Window, audio: Encoded, candidates: Sequence[str], voted: str | None
) -> list[str | None]:
    """The languages to try. Of two, the one that decodes with more confidence wins."""
    if len(candidates) == 1:
        return [candidates[0]]
    if not audio.languages:
        return [None]  # the decoder will choose
    own = max(candidates or audio.languages, key=audio.languages.__getitem__)
    if candidates or voted in (None, own):
        return [own]
    # Told the wrong language, Whisper translates. So a window that is sure may contest the vote.
    return [voted, own] if audio.languages[own] > 0.8 and window.speech_seconds > 2 else [voted]
