import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from asr_server.errors import InvalidOption
from asr_server.text.files import decode_text, read_text_file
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


@pytest.mark.parametrize(
    ("encodings", "text"),
    [
        ("cp1250 iso8859-2", "Wczoraj byłam w mieście. Są tam piękne ogrody, których nie znałaś."),
        ("cp1251 koi8-r iso8859-5", "Вчера я была в городе. Там очень красивые сады."),
        ("cp1252 iso8859-1", "J'étais à la gare. Le train était déjà là, près du café."),
        ("cp1253 iso8859-7", "Άρχισε να βρέχει. Γύρισε σπίτι αργά το βράδυ με τον φίλο του."),
        ("cp1254", "Yarın sabah İstanbul'a gideceğim. Bunu sana anlatmıştım, değil mi?"),
        ("cp1255", "אתמול הייתי בעיר. יש שם גנים יפים מאוד שלא הכרת."),
        ("cp1256 iso8859-6", "كنت في المدينة أمس. هناك حدائق جميلة جدا لم تكن تعرفها."),
        ("cp1257", "Mūsų šeima gyvena mažame miestelyje. Jis grįžo į namus vėlai vakare."),
        ("cp874", "วันนี้อากาศดีมากเราจึงไปเที่ยวทะเลกันทั้งครอบครัว"),
        ("gbk", "我们今天在北京大学讨论人工智能的发展和未来。"),
        ("big5", "我們今天在台北大學討論人工智慧的發展和未來。"),
        ("cp932 euc-jp", "彼はちょっと待ってと言って、コンピューターを切った。"),
        ("cp949", "어제 저는 도시에 있었습니다. 그곳에는 아름다운 정원이 있습니다."),
        ("utf-16-le utf-16-be utf-32", "Zoë was here."),
    ],
)  # fmt: skip
def test_subtitles_in_the_usual_code_pages_are_read(encodings, text):
    cue = f"1\n00:00:01,000 --> 00:00:04,000\n{text}\n"
    assert {decode_text(cue.encode(encoding)).text for encoding in encodings.split()} == {cue}
