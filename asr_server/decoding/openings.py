"""The coverage check for a model that cannot time its words.

The opening of each utterance is decoded alone, and looked for in the window's text.
"""

from rapidfuzz import fuzz

from asr_server.audio.mix import levelled
from asr_server.decoding.diagnose import LOW_LOGPROB, is_clear_speech
from asr_server.decoding.hypothesis import Decoded
from asr_server.decoding.passes import Passes
from asr_server.decoding.remedies import decode_window
from asr_server.decoding.stretches import utterances
from asr_server.text import bare
from asr_server.window import Window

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
    for opening in filter(None, await passes.gather(_opening(passes, p) for p in phrases)):
        end = _end_of(opening, text[position:])
        if end is None:
            return await _each_alone(passes, decoded, phrases)
        position += end
    return [decoded]


def _phrases(window: Window) -> list[Window]:
    """Utterances, joined where only a short pause parts them."""
    spans: list[tuple[int, int]] = []
    for start, end in utterances(window):
        spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, end))
    return [levelled(window[start:end]) for start, end in spans]


async def _opening(passes: Passes, phrase: Window) -> str:
    """Its letters, or none if the model is not sure of them."""
    window = phrase[:OPENING_FRAMES]
    if not is_clear_speech(window):
        return ""
    decoded = await passes.without_hints().first_decoding(window, await passes.encode(window))
    found = decoded.hypothesis
    letters = bare(found.text) if found.complete and found.logprob > LOW_LOGPROB else ""
    return letters[: round(KEPT_SHARE * len(letters))] if len(window) < len(phrase) else letters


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
    return pieces if letters > len(bare(whole.hypothesis.text)) else [whole]
