import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from asr_server.errors import InvalidOption
from asr_server.text.files import read_text_file
from asr_server.text.languages import language_code
from asr_server.text.words import join
from asr_server.transcripts.scoring import Score, score


@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        (["one word", "", "another"], "one word another"),
        (["今天天气", "很好。", "OK"], "今天天气很好。OK"),
        (["你好,", "世界"], "你好,世界"),
        (["コーヒー", "をください"], "コーヒーをください"),
        (["안녕하세요", "여러분"], "안녕하세요 여러분"),
        ([], ""),
    ],
)
def test_pieces_are_joined_as_their_script_demands(pieces, text):
    assert join(pieces) == text


@pytest.mark.parametrize(
    ("spelling", "code"),
    [
        ("en", "en"), ("EN-us", "en"), ("zh_TW", "zh"), ("German", "de"), ("deu", "de"),
        ("lg", "lg"), ("auto", None), ("", None),
    ],
)  # fmt: skip
def test_languages_are_accepted_in_any_spelling(spelling, code):
    assert language_code(spelling) == code


def test_an_unknown_language_is_refused():
    with pytest.raises(InvalidOption, match="klingon"):
        language_code("klingon")


def test_scores_count_words_or_characters_after_normalising():
    assert score("Mr. Smith isn't here", "mister smith is not there", "en") == Score(1, 5)
    assert score("今天 天气 很好", "今天天气不好。", "zh") == Score(1, 6)


def test_scores_count_vowel_signs_and_tone_marks():
    assert score("मैं किताब पढ़ता हूँ", "मैं किताब पढ़ती हूँ", "hi") == Score(1, 4)
    assert score("ไม่", "ไม้", "th").errors == 1


@given(
    st.text(st.characters(exclude_categories=["Cs", "Cc", "Cf"])),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
@example("SunBloom™ <b>", "utf-8")
def test_a_unicode_file_is_never_taken_for_another_encoding(tmp_path_factory, text, encoding):
    file = tmp_path_factory.getbasetemp() / "text"
    file.write_text(f"name = {text}", encoding)
    assert read_text_file(file).text == f"name = {text}"
