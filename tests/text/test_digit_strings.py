import pytest

from asr_server.text.digit_strings import digit_strings


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("It is 6333-3333's 855. And 12.", {"6333-3333's 855": "63333333855"}),
        ("Say four, four, oh two now", {"four, four, oh two": "4402"}),
        ("$555,555 for 2,000,000 people in 1999", {}),
    ],
)
def test_dictated_digits_are_found_in_figures_and_in_words(text, found):
    assert {text[s.start : s.end]: s.digits for s in digit_strings(text, "en")} == found


@pytest.mark.parametrize(
    ("text", "longer"),
    [
        ("3.331-2", "3.33331-2"),
        ("three, three, three, one two", "3333312"),
        ("3333 333 12", "3333 3 12"),
    ],
)
def test_a_run_grows_or_shrinks_in_its_place(text, longer):
    [string] = digit_strings(text, "en")
    assert string.with_runs(["33333", "1", "2"]) == longer
