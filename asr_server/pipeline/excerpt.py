"""A run of a decoding's text, with the tokens that wrote it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from rapidfuzz.distance import Levenshtein

from asr_server.text.words import separator
from asr_server.transcript import Segment, Token, text_of


@dataclass(frozen=True)
class Excerpt:
    text: str = ""
    tokens: tuple[Token, ...] = ()

    def __add__(self, other: "Excerpt") -> "Excerpt":
        return Excerpt(self.text + other.text, self.tokens + other.tokens)

    def after(self, text: str) -> "Excerpt":
        """This excerpt with the space that joins it to `text`, in scripts that have one."""
        return Excerpt(separator(text, self.text) + self.text, self.tokens)


def excerpt(segments: Sequence[Segment], words: str, rest: str = "") -> Excerpt:
    """`words` with their tokens. The segments' text ends with `words` and then `rest`."""
    if not words:
        return Excerpt()
    text = text_of(segments)
    tokens = tuple(token for segment in segments for token in segment.tokens)
    written = [b"", *(data.lstrip() for data in accumulate(token.data for token in tokens))]

    def tokens_before(position: int) -> int:
        """The closest match, since replacements can make the text differ from its tokens."""
        wanted = text[: max(0, position)].encode()
        return min(range(len(written)), key=lambda n: Levenshtein.distance(wanted, written[n]))

    end = len(text) - len(rest)
    last = tokens_before(end) if rest else len(tokens)
    return Excerpt(words, tokens[tokens_before(end - len(words)) : last])
