"""Which language to decode a window in."""

import math
from collections import Counter
from collections.abc import Sequence

from asr_server.audio.window import Window
from asr_server.models.decoding.encoding import Encoding

CLOSE_CALL = 0.6  # a top language with a lower probability is detected again with the full context
# To contest the recording's vote, a window needs this probability and these seconds of speech.
CONTESTING_PROBABILITY, CONTESTING_SECONDS = 0.8, 2
# A stretch is tried in other languages if its window's has less than this probability for it.
KEPT_PROBABILITY = 0.5
SHORTEST_DETECTABLE_SECONDS = 1.0
RUNNER_UP_PROBABILITY = 0.05  # with this much in the window, a language is tried for its stretches
PRIOR_WEIGHT = 0.1  # of a language's log-probability, beside the mean log-probability of its text
GAIN_FOR_A_CHANGE = 0.15  # in mean log-probability, to replace words by another language's

# Languages to try, each with a bonus for its text's log-probability. None lets the model choose.
Choices = dict[str | None, float]


def is_close_call(audio: Encoding) -> bool:
    return max(audio.languages.values(), default=1) < CLOSE_CALL


def ballot(window: Window, audio: Encoding) -> Counter[str]:
    """The window's probable seconds of speech in each language. Empty if the model cannot tell."""
    weight = (window.speech_seconds or window.seconds) * (1.01 - (audio.no_speech_prob or 0))
    return Counter({language: weight * odds for language, odds in audio.languages.items()})


def vote(windows: Sequence[Window], heard: Sequence[Encoding]) -> str | None:
    tally = sum(map(ballot, windows, heard), Counter[str]())
    return max(tally, key=tally.__getitem__, default=None)


def contenders(
    window: Window, audio: Encoding, candidates: Sequence[str], voted: str | None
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
    return [voted, own] if contests(window, audio, candidates, voted) else [voted]


def contests(
    window: Window, audio: Encoding, candidates: Sequence[str], chosen: str | None
) -> bool:
    """Whether the window is surely in another of the allowed languages."""
    others = (audio.languages.get(c, 0) for c in candidates or audio.languages if c != chosen)
    sure = max(others, default=0) > CONTESTING_PROBABILITY
    return sure and window.speech_seconds > CONTESTING_SECONDS


def for_stretch(
    stretch: Window, audio: Encoding, whole: Encoding, candidates: Sequence[str], spoken: str | None
) -> Choices:
    """The languages to try for a stretch.

    `whole` is the encoding of the stretch's window, which was decoded in `spoken`.
    """
    if len(candidates) == 1 or not audio.languages:
        return dict.fromkeys(contenders(stretch, audio, candidates, None), 0)
    allowed = candidates or list(audio.languages)
    total = sum(audio.languages[code] for code in allowed)
    own = {code: audio.languages[code] / (total or 1) for code in allowed}
    is_brief = stretch.speech_seconds < SHORTEST_DETECTABLE_SECONDS
    if is_brief or own.get(spoken or "", 0) >= KEPT_PROBABILITY:
        return {spoken: 0}
    # Detection on a few seconds is often wrong, so the window's own two best are tried as well.
    around = whole.languages or own  # a conformer's text may not show a language
    likely = sorted(allowed, key=around.__getitem__)[-2:]
    tried = [spoken or "", max(own, key=own.__getitem__)]
    tried += [code for code in likely if around[code] >= RUNNER_UP_PROBABILITY]
    return {
        code: PRIOR_WEIGHT * math.log(own[code] + around[code] + 1e-9)
        for code in tried
        if code in own
    }
