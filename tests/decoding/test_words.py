from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asr_server.audio.window import FRAME, Window
from asr_server.models.decoding.words import group_tokens, timed
from asr_server.text.words import split_words
from asr_server.transcript import Span, Token, Word
from asr_server.transcripts.segments import sentences


def in_tokens(text, size):
    data = text.encode()
    return [Token(0, data[start : start + size], 0) for start in range(0, len(data), size)]


@given(st.text("ab 1.,'-«»¿?(你好。é\n", max_size=30), st.integers(1, 5))
def test_words_add_up_to_the_text_however_tokens_split_its_bytes(text, size):
    words = group_tokens(in_tokens(text, size))
    assert "".join(word.text for word in words) == " ".join(text.split())
    assert all(word.first <= word.last for word in words)


@pytest.mark.parametrize(
    "words",
    [
        ["It's", " 3.5%,", " (well-known)", ' "right?"'],
        ["¿Qué", " tal?"],
        ["Ça", " va ?", " Oui !"],
        ["我", "用", "vLLM", "了。", "「好」"],
        ["नमस्ते", " दुनिया"],
    ],
)
def test_punctuation_stays_with_its_word(words):
    assert split_words("".join(words)) == words


def test_a_character_over_several_tokens_is_one_word():
    assert [(w.text, w.first, w.last) for w in group_tokens(in_tokens("你好", 1))] == [
        ("你", 0, 2),
        ("好", 3, 5),
    ]


def test_word_times_are_plain_integers():
    """Comparing numpy's integers gives numpy's booleans, which the subtitle layout cannot sum."""
    samples = np.tile(np.repeat(np.float32([0, 0.5]), 20 * FRAME), 2)
    window = Window(samples, np.arange(80), np.ones(80, np.float32), np.ones(80, bool))
    tokens = in_tokens(" one two", 4)
    spans = [Span(21 * FRAME, 45 * FRAME), Span(61 * FRAME, 85 * FRAME)]
    first, second = timed(group_tokens(tokens), tokens, spans, window)
    times = [first.start, first.end, second.start, second.end]
    assert times == [n * FRAME for n in (20, 40, 60, 80)]
    assert {type(time) for time in times} == {int}


@pytest.mark.parametrize("times", [(0, 9, 9, 20), (0, 0, 9, 20), (0, 9, 20, 20)])
def test_a_sentence_with_no_length_joins_a_neighbour(times):
    words = [Word(start, end, " Yes.", 1) for start, end in pairwise(times)]
    parts = [words[part] for part in sentences(words, "en")]
    assert len(parts) == 2 and all(part[0].start < part[-1].end for part in parts)
