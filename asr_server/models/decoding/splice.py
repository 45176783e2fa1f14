"""Put a stretch's new words among a window's words, with none lost or doubled at the seams."""

from collections.abc import Sequence
from dataclasses import replace

from asr_server.models.decoding.placed import PlacedWord
from asr_server.text.numbers import is_number
from asr_server.text.words import bare
from asr_server.transcript import SAMPLE_RATE

SEAM_PAUSE = SAMPLE_RATE // 5  # across less, the same word twice is one word that was cut in two
SQUEEZED_WORD = SAMPLE_RATE // 10  # a copy with less time for each word was placed there by mistake
LONGEST_CUT_WORDS = 2


def joined(before: Sequence[PlacedWord], after: Sequence[PlacedWord]) -> list[PlacedWord]:
    """Join two runs of words.

    If `before` ends with the words that `after` starts with, one copy may be dropped.
    """
    ending, opening = ([bare(each.word.text) for each in words] for words in (before, after))
    is_seam = before and after and before[-1].source is not after[0].source
    counts = range(min(len(before), len(after)) if is_seam else 0, 0, -1)
    count = next((n for n in counts if ending[-n:] == opening[:n]), 0)
    spoken = after[0].source.hypothesis.language if count else None
    # People do say a digit twice.
    if count and not all(is_number(each.word.text, spoken) for each in after[:count]):
        first, second = before[-count:], after[:count]
        was_cut = (
            count <= LONGEST_CUT_WORDS and second[0].word.start - first[-1].word.end < SEAM_PAUSE
        )
        shorter, longer = sorted([_length(first), _length(second)])
        if was_cut or shorter < min(count * SQUEEZED_WORD, longer / 2):
            keeps_first = _length(first) == longer
            before, after = (before, after[count:]) if keeps_first else (before[:-count], after)
    result = list(before)
    for each in after:
        start = max(each.word.start, result[-1].word.end if result else 0)
        result.append(
            replace(each, word=replace(each.word, start=start, end=max(start, each.word.end)))
        )
    return result


def _length(words: Sequence[PlacedWord]) -> int:
    return sum(each.word.end - each.word.start for each in words)
