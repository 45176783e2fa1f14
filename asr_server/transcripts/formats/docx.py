"""A Word document: paragraphs, each under its speaker and the time at which it starts."""

import io
from itertools import groupby
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import regex

from asr_server.text.words import tidy
from asr_server.transcript import Transcript
from asr_server.transcripts.formats.direction import is_right_to_left
from asr_server.transcripts.formats.markdown import clock, paragraphs

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_NOT_IN_XML = regex.compile("[\ufffe\uffff]")


def docx(transcript: Transcript) -> bytes:
    from docx import Document  # with lxml, it is slow to import
    from docx.enum.style import WD_STYLE_TYPE
    from docx.shared import Pt, RGBColor

    document = Document()
    about, styles = document.core_properties, document.styles
    about.author = about.comments = ""
    for date in about._element.xpath("dcterms:*"):  # those of the library's template
        about._element.remove(date)
    styles["Normal"].font.name = "Calibri"
    heading = styles.add_style("Speaker", WD_STYLE_TYPE.PARAGRAPH)
    heading.base_style, heading.font.bold = styles["Normal"], True
    heading.paragraph_format.keep_with_next, heading.paragraph_format.space_after = True, Pt(0)
    time = styles.add_style("Time", WD_STYLE_TYPE.CHARACTER)
    time.font.bold, time.font.color.rgb = False, RGBColor(0x66, 0x66, 0x66)
    for speaker, run in groupby(transcript.segments, lambda segment: segment.speaker):
        segments = list(run)
        for words in paragraphs(segments):
            text = _plain("".join(word.text for word in words))
            label = document.add_paragraph(f"{_plain(speaker)}  " if speaker else "", heading)
            label.add_run(clock(words[0].start), time)
            body = document.add_paragraph()
            own = body.add_run(text)
            if is_right_to_left(text):
                own.font.rtl = True
                _set_right_to_left(label)
                _set_right_to_left(body)
    document.save(file := io.BytesIO())
    return _undated(file)


def _undated(file: io.BytesIO) -> bytes:
    """So that the same transcript always gives the same bytes."""
    with ZipFile(file) as dated, ZipFile(result := io.BytesIO(), "w") as undated:
        for name in dated.namelist():
            undated.writestr(ZipInfo(name), dated.read(name), ZIP_DEFLATED)
    return result.getvalue()


def _plain(text: str) -> str:
    return str(_NOT_IN_XML.sub("", tidy(text)))


def _set_right_to_left(paragraph: Any) -> None:
    """The library has no property for this."""
    from docx.oxml import OxmlElement

    paragraph.paragraph_format.element.get_or_add_pPr().append(OxmlElement("w:bidi"))
