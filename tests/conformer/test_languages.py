"""A text names its language only where it cannot be another's."""

import pytest

from asr_server.models.conformer.card import GRANITE_LANGUAGES, PARAKEET_LANGUAGES
from asr_server.models.conformer.languages import Languages

GRANITE, PARAKEET = Languages(GRANITE_LANGUAGES), Languages(PARAKEET_LANGUAGES)


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("The garden behind the old house has many flowers.", "en"),
        ("Morgen fahren wir mit dem Zug an den Strand.", "de"),
        ("Moj brat radi u velikoj bolnici u gradu i svaki dan putuje vlakom.", "hr"),
    ],
)
def test_a_sentence_shows_its_language(text, language):
    odds = PARAKEET.odds(text)
    assert max(odds, key=odds.get) == language


@pytest.mark.parametrize(
    "text", ["", "Nine.", "No, no, no.", "Dial 555 0132.", "Bon dia, volia parlar amb vosaltres."]
)
def test_a_scrap_or_a_related_language_shows_none(text):
    assert not GRANITE.odds(text)


def test_a_scrap_is_guessed_to_be_english_unless_its_script_says_otherwise():
    assert GRANITE.guess("Nine.", ()) == "en" and GRANITE.guess("こんにちは。", ()) == "ja"
