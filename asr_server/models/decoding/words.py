"""From tokens to words, and from words to their place in the recording."""

import codecs
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from statistics import fmean

import numpy as np

from asr_server.audio.window import Window
from asr_server.models.decoding.chinese import Script, in_script
from asr_server.text.words import split_words
from asr_server.transcript import SAMPLE_RATE, Span, Token, Word

SHORTEST_WORD = SAMPLE_RATE // 50
LONGEST_REACH_BACK = SAMPLE_RATE * 2 // 5  # more sound before a word is an "um" or a cough


@dataclass(frozen=True)
class TokenWord:
    """A word, with the space before it and its punctuation, and the tokens that spell it."""

    text: str
    first: int
    last: int  # inclusive


def group_tokens(tokens: Sequence[Token], script: Script | None = None) -> list[TokenWord]:
    """The words add up to the window's text, which is defined by them in every format."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    characters: list[TokenWord] = []
    first = 0  # a character may take several tokens
    for number, token in enumerate(tokens):
        for character in decoder.decode(token.data):
            if character.isspace() or character < " ":
                character = " " if characters and characters[-1].text != " " else ""
            characters += [TokenWord(character, first, number)] if character else []
            first = number
        first = first if decoder.getstate()[0] else number + 1
    if script:
        converted = in_script("".join(character.text for character in characters), script)
        characters = [replace(c, text=text) for c, text in zip(characters, converted, strict=True)]
    texts = split_words("".join(character.text for character in characters).rstrip())
    words: list[TokenWord] = []
    for start, end in pairwise(accumulate(map(len, texts), initial=0)):
        own = [character for character in characters[start:end] if character.text != " "]
        text = "".join(character.text for character in characters[start:end])
        if words and own[0].first <= words[-1].last and text[0] != " ":  # one token, one word
            words[-1] = TokenWord(words[-1].text + text, words[-1].first, own[-1].last)
        else:
            words.append(TokenWord(text, own[0].first, own[-1].last))
    return words


def timed(
    words: Sequence[TokenWord], tokens: Sequence[Token], spans: Sequence[Span], window: Window
) -> list[Word]:
    """Place words in the recording.

    `spans` has each token's samples in the window. The words come out in order.
    """
    sounds = np.array(window.sounds())
    found: list[Word] = []
    taken = 0  # the end of the last word's stretch of sound
    for word in words:
        own = range(word.first, word.last + 1)
        # Punctuation is not spoken: its tokens stand for the pause.
        spoken = [n for n in own if tokens[n].is_spoken] or own
        start, end = spans[spoken[0]].start, spans[spoken[-1]].end
        # A word lies in one stretch of sound: the one it overlaps most, or else the nearest.
        low, high = sounds[
            np.argmax(np.minimum(sounds[:, 1], end) - np.maximum(sounds[:, 0], start))
        ]
        if taken <= low and start - low < LONGEST_REACH_BACK:  # the first word after a pause
            start = low
        taken = high
        start = max(low, min(start, high - SHORTEST_WORD))
        start, end = window.in_recording(start, min(high, max(end, start + SHORTEST_WORD)))
        start = max(start, found[-1].end if found else 0)
        probability = math.exp(fmean(tokens[n].logprob for n in spoken))
        found.append(Word(start, max(start, end), word.text, probability))
    return found
