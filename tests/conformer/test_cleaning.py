"""What is mended in a conformer's text."""

import pytest

from asr_server.models.conformer.cleaning import cleaned, has_half_written_number
from asr_server.text.words import split_words
from asr_server.transcript import Segment, Word, text_of


def segment(text, language="en"):
    words = (Word(n * 9000, (n + 1) * 9000, word, 1) for n, word in enumerate(split_words(text)))
    return Segment(0, 9000 * len(text), text, language, (), 0, 0, "stop", tuple(words))


@pytest.mark.parametrize(
    ("heard", "written"),
    [
        ("Um, I think so.", "I think so."),
        ("Uh, um, maybe on Friday.", "Maybe on Friday."),
        ("A table for, um, four people.", "A table for, four people."),
        ("It is um quite sharp.", "It is quite sharp."),
        ("It was scary, uh. Then it stopped.", "It was scary. Then it stopped."),
        ("It was scary uh. Then it stopped.", "It was scary. Then it stopped."),
        ("Really? Um. Yes.", "Really? Yes."),
        ("And then, uh", "And then,"),
        ("Um.", ""),
        ("It was scary.. What went on?, Nothing ,", "It was scary. What went on? Nothing,"),
        (", be useful.", "Be useful."),
        ("- Yes, please.", "Yes, please."),
        ("No. no. is it far? yes.", "No. No. Is it far? Yes."),
        ("The code is 09 four eight nine3.", "The code is 094893."),
        (
            "so i went to the shop. then i came home again and i'm still here",
            "So I went to the shop. Then I came home again and I'm still here",
        ),
    ],
)
def test_text_is_mended(heard, written):
    assert text_of(cleaned([segment(heard)], verbatim=False)) == written


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Uh-huh, she is in the ER. Uh oh.", "en"),
        ("To err is human, and an umbrella helps.", "en"),
        ("Wait... what?! At 7 p.m., or .5 past.", "en"),
        ("Apples, pears, etc., and Acme Inc., too.", "en"),
        ("It is one two three four, or 1234.", "en"),
        ("in the middle of a sentence. At 7 p.m. we left... and ate.", "en"),
        ("In 2019 two people bought one 250 gram pack.", "en"),
        ("Это т. е. так.", "ru"),
        ("Er kommt um acht.", "de"),
        ("Um homem chegou.", "pt"),
        ("Vraiment ? Oui !", "fr"),
    ],
)
def test_good_text_stays(text, language):
    assert cleaned([segment(text, language)], verbatim=False) == (segment(text, language),)


def test_verbatim_keeps_the_fillers():
    assert text_of(cleaned([segment("Um, it is, uh, late..")], True)) == "Um, it is, uh, late."


def test_the_other_words_keep_their_times():
    [found] = cleaned([segment("Um, it is uh late.")], verbatim=False)
    assert [(w.text, w.start) for w in found.words] == [
        ("It", 9000),
        (" is", 18000),
        (" late.", 36000),
    ]


@pytest.mark.parametrize("text", ["five five00 six", "at 7 thirty", "195 one.", "March 20enth"])
def test_a_half_written_number_is_noticed(text):
    assert has_half_written_number(text, "en")


@pytest.mark.parametrize(
    "text", ["5 million", "the 20th, 2nd and 1990s", "in 2019, one man", "20 one-way tickets", "4K"]
)
def test_a_whole_number_is_not(text):
    assert not has_half_written_number(text, "en")
