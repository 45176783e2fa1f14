"""The coverage check for a model that cannot time its words.

The opening of each utterance is decoded alone, and looked for in the window's text.
"""

from rapidfuzz import fuzz

from asr_server.audio.mix import levelled
from asr_server.audio.window import Window
from asr_server.models.decoding.coverage import BRIEF_SECONDS
from asr_server.models.decoding.diagnose import is_clear_speech
from asr_server.models.decoding.hypothesis import Decoded
from asr_server.models.decoding.passes import Passes
from asr_server.models.decoding.remedies import decode_window
from asr_server.models.stretches import utterances
from asr_server.text.words import bare

OPENING_FRAMES = 80  # 2.6 s
KEPT_SHARE = 0.75  # of the letters of an opening that is cut off, perhaps in the middle of a word
FOUND_LIKENESS = 70  # percent
PHRASE_BUDGET = 8  # decodings for remedies


async def cover_untimed(passes: Passes, decoded: Decoded) -> list[Decoded]:
    """The window as it is, or if its text lacks a phrase, each of its phrases decoded alone."""
    phrases = _phrases(decoded.window)
    if len(phrases) < 2:
        return [decoded]
    text, position = bare(decoded.hypothesis.text), 0
    for opening in await passes.gather(_opening(passes, phrase) for phrase in phrases):
        if opening is None:
            continue
        end = _end_of(opening, text[position:]) if opening else None
        if end is None:
            return await _each_alone(passes, decoded, phrases)
        position += end
    return [decoded]


def _phrases(window: Window) -> list[Window]:
    """Utterances. One that is shorter than an opening is joined to the next, over a short pause."""
    spans: list[tuple[int, int]] = []
    for start, end in utterances(window):
        joins = spans and spans[-1][1] == start and start - spans[-1][0] < OPENING_FRAMES
        spans.append((spans.pop()[0] if joins else start, end))
    return [levelled(window[start:end]) for start, end in spans]


async def _opening(passes: Passes, phrase: Window) -> str | None:
    """The letters of a phrase's opening, or None for a sound that need not have any."""
    window = phrase[:OPENING_FRAMES]
    if not is_clear_speech(window):
        return None
    decoded = await passes.without_hints().first_decoding(window, await passes.encode(window))
    found = decoded.hypothesis
    if not (found.complete and found.has_words and found.logprob > passes.thresholds.low_logprob):
        return "" if _must_have_words(phrase) else None
    letters = bare(found.text)
    return letters[: round(KEPT_SHARE * len(letters))] if len(window) < len(phrase) else letters


def _must_have_words(phrase: Window) -> bool:
    return is_clear_speech(phrase) and phrase.speech_seconds >= BRIEF_SECONDS


def _end_of(opening: str, text: str) -> int | None:
    """Where the first likeness of `opening` in `text` ends."""
    for start in range(len(text)):
        if fuzz.ratio(opening, text[start : start + len(opening)]) >= FOUND_LIKENESS:
            return start + len(opening)
    return None


async def _each_alone(passes: Passes, whole: Decoded, phrases: list[Window]) -> list[Decoded]:
    async def decode(phrase: Window) -> list[Decoded]:
        return await decode_window(passes, phrase, await passes.encode(phrase), PHRASE_BUDGET)

    passes.counts["retries"] += 1
    pieces = [piece for found in await passes.gather(map(decode, phrases)) for piece in found]
    letters = sum(len(bare(piece.hypothesis.text)) for piece in pieces if not piece.is_noise)
    if letters > len(bare(whole.hypothesis.text)):
        return pieces
    # A piece with no words adds no text, only a warning with its times.
    return [
        whole,
        *(p for p in pieces if not p.hypothesis.has_words and _must_have_words(p.window)),
    ]
