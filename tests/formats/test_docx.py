import io

from docx import Document

from asr_server.transcripts.formats.docx import MEDIA_TYPE, docx
from tests.support.jobs import spoken
from tests.support.media import wav
from tests.support.speech import SENTENCES, say


def test_each_paragraph_has_its_speaker_time_and_direction():
    transcript = spoken(
        ["One <w:b/> & two.", "Three\x00\uffff.", "مرحبا بك."], ["Ann", "Ann", "<Bo>"]
    )
    paragraphs = Document(io.BytesIO(docx(transcript))).paragraphs
    assert [each.text for each in paragraphs] == [
        "Ann  0:00:00",
        "One <w:b/> & two. Three .",
        "<Bo>  0:00:02",
        "مرحبا بك.",
    ]
    assert ["w:bidi" in each._p.xml for each in paragraphs] == [False, False, True, True]


def test_it_is_a_response_format(stand_in):
    answer = stand_in.post(clip := wav(say(SENTENCES[0])), response_format="docx")
    assert answer.headers["content-type"] == MEDIA_TYPE
    assert Document(io.BytesIO(answer.content)).paragraphs[1].text == stand_in.transcribe(clip).text
    assert stand_in.post(clip, response_format="docx", stream="true").status_code == 400
