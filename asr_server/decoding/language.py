"""Which language to decode a window in."""

from collections import defaultdict
from collections.abc import Sequence

from asr_server.families.base import Encoded
from asr_server.window import Window

CLOSE_CALL = 0.6  # a top language with a lower probability is detected again with the full context
# To contest the recording's vote, a window needs this probability and these seconds of speech.
CONTESTING_PROBABILITY, CONTESTING_SECONDS = 0.8, 2


def is_close_call(audio: Encoded) -> bool:
    return max(audio.languages.values(), default=1) < CLOSE_CALL


def vote(windows: Sequence[Window], heard: Sequence[Encoded]) -> str | None:
    """The likeliest language, with each window weighted by its probable seconds of speech."""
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
    sure = audio.languages[own] > CONTESTING_PROBABILITY
    return [voted, own] if sure and window.speech_seconds > CONTESTING_SECONDS else [voted]
