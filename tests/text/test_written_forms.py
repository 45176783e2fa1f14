import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_server.text.numbers import is_number
from asr_server.text.written_forms import edits


def written(text, language="en"):
    for start, end, new in reversed(edits(text, language)):
        text = text[:start] + new + text[end:]
    return text


@pytest.mark.parametrize(
    ("form", "spellings"),
    [
        (
            "It is $1,250.40.",
            [
                "It is one thousand two hundred and fifty dollars and forty cents.",
                "It is $1250.40.",
                "It is $1,250 and 40 cents.",
                "It is 1,250 dollars 40.",
            ],
        ),
        (
            "One for €15.99, and one costs £300,000.",
            [
                "One for 15 euros 99, and one costs 300,000 pounds.",
                "One for fifteen euros ninety-nine, and one costs three hundred thousand pounds.",
            ],
        ),
        (
            "$1.2 million and $2 billion",
            [
                "one point two million dollars and two billion dollars",
                "1.2 million dollars and 2 billion dollars",
            ],
        ),
        (
            "It was $150 or $3.05.",
            ["It was a hundred and fifty dollars or three dollars and five cents."],
        ),
        ("I paid €15 20 years ago.", ["I paid 15 euros 20 years ago."]),
        ("a 2.5% fee", ["a two point five percent fee", "a 2.5 per cent fee", "a 2.5 % fee"]),
        (
            "On March 3rd, 2027, we left.",
            [
                "On March third, twenty twenty-seven, we left.",
                "On March 3, 2027, we left.",
                "On March 3rd 2027, we left.",
            ],
        ),
        ("By the 21st of May.", ["By the twenty-first of May."]),
        (
            "At 7:05 p.m. We eat.",
            ["At seven oh five PM. We eat.", "At 7.05pm. We eat.", "At 705 P.M. We eat."],
        ),
        (
            "on Friday at 7:30.",
            ["on Friday at seven thirty.", "on Friday at 7.30.", "on Friday at 730."],
        ),
        (
            "My phone is 415-555-0132.",
            [
                "My phone is four one five, five five five, oh one three two.",
                "My phone is 4155550132.",
                "My phone is 415. 555. 0132.",
                "My phone is 41-5555-0132.",
            ],
        ),
        ("415-555-0132", ["415 555 0132", "415.555.0132"]),
        (
            "Card 4111-1111-1111-1112.",
            ["Card 4111, 1111, 1111, 1112.", "Card 4111's-1111's-11111112."],
        ),
        (
            "The code is 0147.",
            [
                "The code is zero one four seven.",
                "The code is 0, 1, 4, 7.",
                "The code is 0. 1. 4. 7.",
            ],
        ),
        ("Your number? It's 4719.", ["Your number? It's four seven one nine."]),
        ("The pin for my card is 4719.", ["The pin for my card is 4, 7, 1, 9."]),
        ("It ends 6012249.", ["It ends six oh one two two four nine.", "It ends 6-0-1-2-2-4-9."]),
        ("We eat at 7 p.m. sharp.", ["We eat at seven PM sharp.", "We eat at 7pm sharp."]),
        ("My reference is 2467933153.", ["My reference is 246793 3153."]),
        (
            "Write to jo.ash@example.co.uk.",
            ["Write to Jo dot Ash at example dot co dot uk.", "Write to jo.ash at example.co.uk."],
        ),
        ("My email is jo@example.com.", ["My email is Jo at example.com."]),
    ],
)
def test_each_spelling_comes_to_one_form(form, spellings):
    assert {written(text) for text in [form, *spellings]} == {form}


@pytest.mark.parametrize(
    ("language", "text", "form"),
    [
        ("de", "Das kostet fünfzehn Euro 99.", "Das kostet 15,99 €."),
        ("de", "zwei Komma fünf Prozent", "2,5 %"),
        ("fr", "vingt pour cent de quinze euros et dix centimes", "20 % de 15,10 €"),
        ("es", "el cinco por ciento", "el 5 %"),
        ("it", "il 5 per cento", "il 5%"),
        ("nl", "Dat is 1250 euro.", "Dat is € 1.250."),
        ("pl", "6, 0, 1, 2, 2, 4, 9.", "6012249."),
    ],
)
def test_other_languages_have_their_own_forms(language, text, form):
    assert written(text, language) == form


@pytest.mark.parametrize(
    "text",
    [
        "Two people waited twenty-one days for the first one.",
        "I weigh 180 pounds.", "I paid for ten pounds of flour.", "It is five pounds.",
        "a few hundred dollars", "half a million dollars", "five or six dollars",
        "fifteen ninety-nine dollars", "$5 or 50 cents",
        "two and a half percent", "Which one am I?", "It trades at 7.30.",
        "In March 3 people left.", "May first thoughts be wrong?", "Call at a quarter past three.",
        "One, two, three, four, five, six, seven, eight.", "Rooms 1, 3, 5.", "They play 4-2-3-1.",
        "It rose to 100, 200, 3000.", "Call it 2,467,933,153.", "Version 1.2.3 of 2026-12-29.",
        "The code is four one five nine, one moment.", "Oh, one more.",
        "Find us at example.com.", "See example.org at example.com.",
    ],
)  # fmt: skip
def test_what_is_unsure_stays(text):
    assert written(text) == text


@pytest.mark.parametrize(
    "text",
    [
        # Scores, lists and counting
        "He won 6-4, 6-3, 7-5, 6-2.", "He won six four, three six, seven six, six two.",
        "Judges gave 9, 8, 9, 9, 7, 8, 9.", "Five, six, seven, eight, one, two, three, four.",
        # A cue that is not the number's own
        "The number one seed won 6-4, 6-3.", "A red card changed it to 4-4-1.",
        "The number of people in 2019 2020 rose.", "The code covers sections 3, 4, 5, 6.",
        "The cell count was 4500000000.", "Call about order 4155550132.",
        # A string with something else beside it
        "Call +65 6123 4567.", "The number is one two three four one more time.",
        "The card number is 1234 5678 9012 3456 12 25.", "It is double five five oh one three two.",
        # The end of a number
        "point five percent", "two point twenty five percent", "2 million 500,000 dollars",
        "two thousand, five hundred dollars", "a 3–5 dollar rise",
        # Two amounts, or none
        "It costs $5, 20 cents more than before.", "I paid $20 15 or 20 years ago.",
        "That is in 2019 dollars.", "He won the 2020 Euros.", "500 Dollar General stores",
        "one dollar's worth", "The turkey is 12 pounds and costs $30.",
        "I spent a year dropping 30 pounds.",
        # No time or date
        "I for one am glad.", "We have two PM roles open.", "Listen on 740 AM.",
        "It closed Friday at 4.25, up a bit.", "Bake it tomorrow at 350 for an hour.",
        "A third of March was wet.", "On March 3rd 1500 people came.",
        # No address
        "Get Node.js at nodejs.org.", "Send me version 2.0 at python.org.",
        "My email is hosted at gmail.com.", "Click the red dot here at example.com.",
    ],
)  # fmt: skip
def test_what_only_looks_like_a_form_stays(text):
    assert written(text) == text


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("de", "Eine Million zweihunderttausend Euro"),
        ("de", "Zwei Komma fünfundzwanzig Prozent"),
        ("es", "Son $5 millones, o $5000 pesos."),
        ("es", "Son 20 mil 500 dólares."),
        ("fr", "J'en ai deux pour cent euros, et 10\u202f500 euros."),
        ("pt", "São 2 mil e 500 euros."),
    ],
)
def test_no_part_of_an_amount_is_written_alone(language, text):
    assert written(text, language) == text


def test_an_article_and_an_exclamation_are_no_digits():
    assert written("un euro fort", "fr") == "un euro fort"
    assert written("The code is four one five nine. Oh, wait.") == "The code is 4159. Oh, wait."


PIECES = ["0", "7", "15", "250", "2027", "$", "€", ".", ",", "-", ":", " ", " ", " ", " dollars",
          " euros", " percent", "March ", "rd", " pm", "card ", "phone ", "Friday at "]  # fmt: skip


@settings(max_examples=2000)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), st.sampled_from(["en", "de"]))
def test_no_digit_of_a_figure_is_ever_changed(text, language):
    assert re.sub(r"\D", "", written(text, language)) == re.sub(r"\D", "", text)


@pytest.mark.parametrize(
    ("language", "numbers", "others"),
    [
        ("en", ["$5,", " Twenty-five", " thousand.", " zero", " third"], [" and", " often"]),
        ("de", [" dreihundertzwölf"], [" und"]),
        ("pl", [" siedem", " tysiąc"], [" dom"]),
        ("zh", ["七", "万"], ["好"]),
    ],
)
def test_number_words_are_known(language, numbers, others):
    assert [word for word in numbers + others if is_number(word, language)] == numbers
