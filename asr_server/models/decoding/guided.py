"""Time a script's own words, where it differs a little from what the model heard.

The model leaves out "um"s and misspells names. Reading the script's words in their place finds
their times. Larger differences stay as they were heard, so that they can be reported.
"""

from collections.abc import Sequence
from dataclasses import replace

from rapidfuzz import fuzz

from asr_server.models.decoding.passes import Passes
from asr_server.models.decoding.placed import PlacedWord
from asr_server.text.words import bare, split_words
from asr_server.transcript import UNHEARD_LOGPROB, Token
from asr_server.transcripts.editing.matching import match

LEAST_LIKENESS = 60  # percent, between a window's text and its part of the script
MARGIN = 60  # characters around that part
MOST_WORDS, MOST_EXTRA_WORDS = 7, 4  # in one difference
MOST_TOKENS = 400
MOST_SEARCHED = 30_000  # characters. A fuzzy search of more would hold up other callers


async def guided(passes: Passes, placed: Sequence[PlacedWord]) -> Sequence[PlacedWord]:
    if not placed or any(word.source is not placed[0].source for word in placed):
        return placed
    source = placed[0].source
    heard = [each.word.text for each in placed]
    written = _part_of(passes.options.script, "".join(heard))
    blocks = match(list(map(bare, heard)), list(map(bare, written)))
    tokens: list[Token] = []
    is_changed = False
    for number, (old, new, is_equal) in enumerate(blocks):
        is_small = len(new) <= MOST_WORDS and abs(len(new) - len(old)) <= MOST_EXTRA_WORDS
        if new and is_small and not is_equal and 0 < number < len(blocks) - 1:
            tokens += passes.tokens_of("".join(written[new.start : new.stop]), UNHEARD_LOGPROB)
            is_changed = True
        else:
            tokens += (token for word in placed[old.start : old.stop] for token in word.tokens)
    if not is_changed or len(tokens) > MOST_TOKENS:
        return placed
    hypothesis = replace(source.hypothesis, tokens=tuple(tokens))
    return await passes.place(replace(source, hypothesis=hypothesis)) or placed


def _part_of(script: str, text: str) -> list[str]:
    script = _excerpts(script, text) if len(script) > MOST_SEARCHED else script
    found = fuzz.partial_ratio_alignment(text.lower(), script.lower(), score_cutoff=LEAST_LIKENESS)
    if not found:
        return []
    return split_words(script[max(0, found.dest_start - MARGIN) : found.dest_end + MARGIN])


def _excerpts(script: str, text: str) -> str:
    """The script around each place where it first has three of the text's words in a row."""
    words, lowered, reach = split_words(text.lower()), script.lower(), len(text) + 2 * MARGIN
    places = {lowered.find("".join(words[n : n + 3]).strip()) for n in range(0, len(words), 3)}
    blocks = {place // reach + step for place in places - {-1} for step in (-1, 0, 1)} - {-1}
    return "".join(script[block * reach : (block + 1) * reach] for block in sorted(blocks))
