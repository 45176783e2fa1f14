"""How much silence ends a turn, judged by what was said and how."""

import asyncio
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from asr_server.audio.live import TurnRules
from asr_server.audio.smart_turn import smart_turn
from asr_server.pipeline.pieces import segments_of
from asr_server.pipeline.turn import Piece
from asr_server.text.fillers import is_filler
from asr_server.text.function_words import leading_words, turn_openers
from asr_server.text.numbers import digits_of, is_number
from asr_server.text.words import bare, ends_sentence, split_words
from asr_server.transcript import seconds, text_of

# Seconds of silence, after speech that is finished, in doubt, and broken off.
FINISHED, IN_DOUBT, UNFINISHED = 0.42, 1.3, 2.0
# Smart Turn's probabilities, and the seconds for them. Between these, the wait is interpolated.
BY_SOUND = {0.01: IN_DOUBT, 0.1: 0.8, 0.5: 0.5, 0.9: FINISHED}
SOUNDS_UNFINISHED = 0.1
# A model may not write "um" at all. It then shows as so many seconds of sound after the last word.
WORDLESS_SECONDS = 0.6
WHOLE_NUMBERS = (10, 11, 15, 16)  # digits of a telephone's number or a card's


def judged_turns(
    threshold: float, padding_ms: int, patience: float = 1, shortest_silence_ms: int = 0
) -> TurnRules:
    """Where the judgement is late, a timer ends the turn a second after the longest wait."""
    longest = max(round(1000 * (patience * UNFINISHED + 1)), shortest_silence_ms)
    return TurnRules(threshold, padding_ms, longest, patience, shortest_silence_ms)


async def needed_silence(draft: Piece, before: Piece | None) -> float:
    """In seconds. `before` is the turn's previous piece."""
    pieces = [before, draft] if before else [draft]
    samples = np.concatenate([piece.audio.samples for piece in pieces])
    completeness = await asyncio.to_thread(smart_turn.completeness, samples)
    await asyncio.wait([piece.final for piece in pieces])
    segments = [segment for piece in pieces for segment in segments_of(piece.final)]
    if segments_of(draft.final) and draft.final.result().ends_in_filler:
        return UNFINISHED
    if not segments:
        return IN_DOUBT
    last = segments[-1]
    wordless = seconds(draft.span.end - (last.words[-1] if last.words else last).end)
    return silence_after(text_of(segments), last.language, wordless, completeness)


def silence_after(
    text: str, language: str | None, wordless_seconds: float, completeness: float | None
) -> float:
    """The sound sets the wait, unless the last words say more."""
    words = list(map(bare, split_words(text)))
    if completeness is None:
        completeness = 0.5 if ends_sentence(text) else SOUNDS_UNFINISHED
    wait = float(np.interp(completeness, list(BY_SOUND), list(BY_SOUND.values())))
    is_question = text.rstrip().endswith(("?", "？", "؟"))
    if not words or is_filler(words[-1], language):
        return UNFINISHED
    if words[-1] in leading_words(language or ""):  # but "What is it for?" is whole
        return UNFINISHED if completeness < 0.5 else wait if is_question else IN_DOUBT
    if wordless_seconds >= WORDLESS_SECONDS and completeness < SOUNDS_UNFINISHED:
        return UNFINISHED
    if is_question:  # Smart Turn takes many a rising voice for unfinished
        return FINISHED
    if _number_may_go_on(split_words(text), language) or set(words) <= turn_openers(language or ""):
        return IN_DOUBT
    return wait


def _number_may_go_on(words: Sequence[str], language: str | None) -> bool:
    number = list(takewhile(lambda word: is_number(word, language), reversed(words)))
    digits = len(digits_of("".join(reversed(number)), language))
    return digits > 1 and digits not in WHOLE_NUMBERS
