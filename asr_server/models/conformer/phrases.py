"""Follow a text through the caller's keywords, letter by letter.

So a keyword is found whatever its case, and however the model splits it into tokens.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import regex

from asr_server.text.words import UNSPACED

BETWEEN_WORDS = " "  # the prefix where a keyword may start. Within any other word, it is empty
# In log-probability. A short keyword gets little, since so many sounds are nearly like it.
BONUS_PER_LETTER, FREE_LETTERS, MOST_BONUS = 1.5, 2, 12.0
# The longer the list, the less likely each keyword is. A thousand get about half of the bonus.
LOSS_PER_TENFOLD = 0.15

_UNSPACED = regex.compile(rf"[{UNSPACED}]")
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}\p{N}]+")


@lru_cache(maxsize=2**15)
def _letters(text: str) -> str:
    """In one case, with one space for all that parts words."""
    return str(_NOT_LETTERS.sub(" ", _UNSPACED.sub(r" \g<0> ", text.casefold())))


def _bonus(prefix: str) -> float:
    letters = len(prefix.replace(" ", ""))
    letters += 2 * len(_UNSPACED.findall(prefix)) if not prefix.isascii() else 0  # syllables
    return min(MOST_BONUS, BONUS_PER_LETTER * max(0, letters - FREE_LETTERS))


class Phrases:
    def __init__(self, keywords: Sequence[str]) -> None:
        whole = {_letters(f" {keyword} ") for keyword in keywords} - {BETWEEN_WORDS}
        share = max(0.2, 1 - LOSS_PER_TENFOLD * math.log10(len(whole) or 1))
        self._bonuses = {phrase: share * _bonus(phrase) for phrase in whole}
        # The most that each prefix can still earn.
        self.hopes = {BETWEEN_WORDS: 0.0, "": 0.0}
        for phrase in sorted(whole, key=self._bonuses.__getitem__):
            prefixes = (phrase[:end] for end in range(2, len(phrase)))
            self.hopes |= dict.fromkeys(prefixes, self._bonuses[phrase])

    def __bool__(self) -> bool:
        return bool(self._bonuses)

    def after(self, prefix: str, text: str) -> tuple[str, float, bool]:
        """The prefix after more text, the bonus that it earned, and whether the match broke."""
        earned, is_broken = 0.0, not prefix
        for letter in _letters(text):
            if letter == " " and prefix.endswith(" "):
                continue
            prefix += letter
            earned += self._bonuses.get(prefix, 0)
            while prefix not in self.hopes:
                is_broken = True
                prefix = prefix[prefix.find(" ", 1) :] if " " in prefix[1:] else ""
        return prefix, earned, is_broken


phrases_of = lru_cache(maxsize=16)(Phrases)  # every window of a recording has the same
