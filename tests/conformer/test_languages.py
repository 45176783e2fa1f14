"""A text names its language only where it cannot be another's."""

from types import SimpleNamespace

import pytest

from asr_server.models.conformer.card import GRANITE_LANGUAGES, PARAKEET_LANGUAGES
from asr_server.models.conformer.languages import Languages
from asr_server.models.decoding.language import for_stretch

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


def test_a_stretch_may_show_a_language_where_its_window_shows_none():
    own = SimpleNamespace(languages=PARAKEET.odds("Morgen fahren wir mit dem Zug an den Strand."))
    stretch, whole = SimpleNamespace(speech_seconds=3), SimpleNamespace(languages={})
    choices = for_stretch(stretch, own, whole, (), "en")
    assert max(choices, key=choices.get) == "de"


def test_a_scrap_is_guessed_to_be_english_unless_its_script_says_otherwise():
    assert GRANITE.guess("Nine.", ()) == "en" and GRANITE.guess("こんにちは。", ()) == "ja"
