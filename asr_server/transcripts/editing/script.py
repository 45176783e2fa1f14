"""Read a script that is to be aligned: plain text, SubRip or WebVTT."""

import html
import re
from dataclasses import dataclass

import pysubs2

from asr_server.errors import InvalidOption
from asr_server.text.words import bare, join, tidy

# A cue's times, however they are written.
_TIMES = re.compile(r"^[ \t]*-?\d+:[\d:,.]+[ \t]*[-–—]+ ?>[ \t]*-?\d+:\d.*", re.MULTILINE)
_NO_TIMES = "00:00:00,000 --> 00:00:00,000"
_WEBVTT_NOTE = re.compile(r"\n\n(?:NOTE|STYLE|REGION)\b.*(?:\n.+)*")
_WEBVTT_CUE_NAME = re.compile(rf"\n\n(?:.+\n)?(?={_NO_TIMES})")
_CUE_NUMBER = re.compile(rf"\n\n(?:\d+\n+)?(?={_NO_TIMES})")
_OTHER_MARKUP = re.compile(r"</?(?:font|ruby|rt|lang|[cv])\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}", re.I)
_STYLE = re.compile(r"</?[ibu]>", re.I)


@dataclass(frozen=True)
class Passage:
    """A paragraph or a cue."""

    text: str
    cue: str | None = None  # with its line breaks and italics


def read_script(text: str) -> list[Passage]:
    text = "\n".join(map(tidy, text.removeprefix("\ufeff").splitlines())).strip()
    if _TIMES.search(text):
        passages = [Passage(_one_line(_STYLE.sub("", cue)), cue) for cue in _cues(text)]
    else:
        passages = [Passage(_one_line(paragraph)) for paragraph in re.split(r"\n\s*\n", text)]
    if not any(bare(passage.text) for passage in passages):
        raise InvalidOption("The script has no words. Send what is said, or its subtitles.", "text")
    return [passage for passage in passages if passage.text]


def spoken_text(script: list[Passage]) -> str:
    return join(passage.text for passage in script)


def _cues(text: str) -> list[str]:
    """The text of each cue, with its line breaks, italics, bold and underlining."""
    # The old times are not needed, and pysubs2 would take malformed ones for text.
    text, count = _TIMES.subn(_NO_TIMES, text)
    is_webvtt, has_stray_text = text.startswith("WEBVTT"), False
    if is_webvtt:  # pysubs2 reads it as SubRip, which has no notes, and numbers for names
        text = _WEBVTT_CUE_NAME.sub("\n\n0\n", _WEBVTT_NOTE.sub("", text))
        has_stray_text = bool(re.search(r"\n\n(?!0?\n)", text[: text.rfind(_NO_TIMES)]))
    text = re.sub(r"\n\s*\n", "\n\n", _OTHER_MARKUP.sub("", text))  # or pysubs2 is quadratic
    # pysubs2 takes a figure that ends a cue for the next cue's number, unless one follows it.
    text = _CUE_NUMBER.sub("\n\n0\n", text) + "\n\n0"
    events = pysubs2.SSAFile.from_string(text, "srt", keep_html_tags=True)
    if has_stray_text or len(events) != count:
        raise InvalidOption(
            "Some of the script's cues cannot be read. Check that each has its times on a line of "
            "their own, and a blank line after it, or send the text alone.",
            "text",
        )
    cues = (_STYLE.sub(lambda tag: tag[0].lower(), e.text.replace(r"\N", "\n")) for e in events)
    return [html.unescape(cue) if is_webvtt else cue for cue in cues]


def _one_line(text: str) -> str:
    return join(map(tidy, text.split("\n")))
