"""Local agreement: pass on the words of a live piece on which two partial results agree.

Each partial result is a free decoding of all the piece's audio so far. Forcing it to start with the
words already sent would be quicker, but one wrong full stop there makes a model drop what follows.
"""

from difflib import SequenceMatcher
from itertools import accumulate

import regex
from rapidfuzz.distance import Levenshtein

from asr_server.text.numbers import digits_of, is_number
from asr_server.text.words import bare, separator, split_words

ANCHOR_LETTERS = 12  # the end of what was sent; so many are seldom the same by chance
FEWEST_LATE_WORDS = 2  # one more word may be only another spelling
NUMBER_REACH = 3  # words after a number, within which it may go on or be written anew
MOST_EARLY_DIGITS = 4  # a longer string waits for the final text, in which it is counted
_ADDRESS = regex.compile(r"(?i)\be-?mail|\bdot\b|\w[.@]\p{L}{2}")


class LocalAgreement:
    def __init__(self) -> None:
        self._sent: list[str] = []
        self._unconfirmed: list[str] = []
        self._language: str | None = None

    @property
    def unconfirmed(self) -> str:
        """The end of the last result, which has not been sent."""
        return "".join(self._unconfirmed)

    def confirm(self, partial: str, language: str | None = "en") -> str:
        """The new words on which this result and the last agree, as far as they are settled."""
        words, self._language = self._after_sent(partial), language
        agreed = 0
        # A result's last word may be cut off, and its punctuation knows nothing of what follows.
        for old, new in zip(self._unconfirmed[:-1], words[:-1], strict=False):
            if bare(old) != bare(new):
                break
            agreed += 1
        agreed = self._settled(words, agreed)
        self._sent += words[:agreed]
        self._unconfirmed = words[agreed:]
        return "".join(words[:agreed])

    def finish(self, text: str) -> str:
        """What the final text adds."""
        return "".join(self._after_sent(text))

    def too_late(self, text: str) -> list[str]:
        """The phrases and numbers of the final text that belong among the words already sent,
        and were not sent."""
        words = split_words(text)
        words = words[: len(words) - len(self._after_sent(text))]
        matcher = SequenceMatcher(None, [*map(bare, self._sent)], [*map(bare, words)], False)
        late = []
        for _, sent_start, sent_end, start, end in matcher.get_opcodes():
            sent, final = self._sent[sent_start:sent_end], words[start:end]
            has_figure = any(map(str.isdecimal, "".join(sent + final)))
            other_digits = has_figure and self._digits(sent) != self._digits(final)
            if other_digits or len(final) - len(sent) >= FEWEST_LATE_WORDS:
                late.append("".join(final or words[max(0, start - 1) : end + 1]).strip())
        return late

    def _digits(self, words: list[str]) -> str:
        return digits_of("".join(words), self._language)

    def _settled(self, words: list[str], agreed: int) -> int:
        """How many of the agreed words to send.

        A later result may join several words into one figure or address. What is sent must not end
        within those, or a part of them would be sent twice.
        """
        numbers = [is_number(word, self._language) for word in words]
        for count in range(agreed):
            nearby = words[max(0, count - MOST_EARLY_DIGITS) : count + 1]
            is_long = numbers[count] and len(self._digits(nearby)) > MOST_EARLY_DIGITS
            if is_long or _ADDRESS.search("".join(words[count : count + 2])):
                agreed = count
                break
        while agreed and any(numbers[max(0, agreed - NUMBER_REACH) : agreed + 1]):
            agreed -= 1
        return agreed

    def _after_sent(self, text: str) -> list[str]:
        """Drop the opening words that best match those sent, though they may be spelt otherwise."""
        words = split_words(text)
        if not self._sent:
            return words
        sent, heard = bare("".join(self._sent)), bare(text)
        following = bare("".join(self._unconfirmed))
        ends = list(accumulate((len(bare(word)) for word in words), initial=0))

        def mismatch(count: int, look_ahead: bool = False) -> tuple[int, int]:
            end = ends[count]
            cost = Levenshtein.distance(sent, heard[:end])
            if look_ahead:
                cost += Levenshtein.distance(following, heard[end : end + len(following)])
            return cost, abs(end - len(sent))

        count = min(range(len(ends)), key=mismatch)
        if not heard[: ends[count]].endswith(bare(self._sent[-1])):
            # "twenty five" has become "25". What followed it in the last result marks the place.
            count = min(range(len(ends)), key=lambda count: mismatch(count, look_ahead=True))
        anchor = sent[-ANCHOR_LETTERS:]
        if len(anchor) == ANCHOR_LETTERS and heard.count(anchor) == sent.count(anchor) == 1:
            # A long phrase that the partial results skipped misleads the edit distance.
            end = heard.index(anchor) + ANCHOR_LETTERS
            count = ends.index(end) if end in ends else count
        if not count and words:  # the first word has no space of its own
            words[0] = separator(self._sent[-1], words[0]) + words[0]
        return words[count:]
