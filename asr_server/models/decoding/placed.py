"""Words that have their place in the recording, and still know the decoding that they came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from asr_server.models.decoding import words
from asr_server.models.decoding.chinese import Script
from asr_server.models.decoding.hypothesis import Decoded
from asr_server.models.stretches import SpeltWord
from asr_server.options import Options
from asr_server.transcript import Span


@dataclass(frozen=True)
class PlacedWord(SpeltWord):
    source: Decoded


def place_words(decoded: Decoded, spans: Sequence[Span], options: Options) -> list[PlacedWord]:
    """Give a decoding's words their times. `spans` has each token's samples in the window."""
    window, tokens, untimed = (
        decoded.window,
        decoded.hypothesis.tokens,
        token_words(decoded, options),
    )
    timed = words.timed(untimed, tokens, spans, window)
    placed = tuple(window.in_recording(start, max(end, start + 1)) for start, end in spans)
    borders = [0, *(word.last + 1 for word in untimed[:-1]), len(tokens)]
    return [
        PlacedWord(word, tokens[start:end], placed[start:end], decoded)
        for word, (start, end) in zip(timed, pairwise(borders), strict=False)
    ]


def token_words(decoded: Decoded, options: Options) -> list[words.TokenWord]:
    script: Script = "Hant" if options.traditional else "Hans"
    tokens, is_chinese = decoded.hypothesis.tokens, decoded.hypothesis.language == "zh"
    return words.group_tokens(tokens, script if is_chinese else None)
