"""Read a script that is to be aligned: plain text, SubRip or WebVTT."""

import html
import io
import re
from dataclasses import dataclass
from functools import reduce

import av

from asr_server.errors import InvalidOption
from asr_server.text import bare, separator, tidy

_TIMES = re.compile(r"^ *-?[\d:]+[,.]\d+ *--> *-?[\d:]+[,.]\d+", re.MULTILINE)
_OTHER_MARKUP = re.compile(r"</?(?:font|ruby|rt|lang|[cv])\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}", re.I)
_STYLE = re.compile(r"</?[ibu]>", re.I)


@dataclass(frozen=True)
class Passage:
    """A paragraph or a cue."""

    text: str
    cue: str | None = None  # with its line breaks and italics


def read_script(text: str) -> list[Passage]:
    text = io.StringIO(text.removeprefix("\ufeff"), newline=None).read().strip()
    if _TIMES.search(text):
        passages = [Passage(_one_line(_STYLE.sub("", cue)), cue) for cue in _cues(text)]
    else:
        passages = [Passage(_one_line(paragraph)) for paragraph in re.split(r"\n\s*\n", text)]
    if not any(bare(passage.text) for passage in passages):
        raise InvalidOption("The script has no words. Send what is said, or its subtitles.", "text")
    return [passage for passage in passages if passage.text]


def _cues(text: str) -> list[str]:
    kind = "webvtt" if text.startswith("WEBVTT") else "srt"
    try:
        with av.open(io.BytesIO(f"{text}\n\n".encode(errors="ignore")), "r", kind) as container:
            packets = sorted((p.pos or 0, bytes(p)) for p in container.demux() if p.size)
    except av.FFmpegError:
        packets = []
    # FFmpeg passes over a cue with no text, which is no loss. Otherwise none may go missing.
    expected = re.findall(rf"{_TIMES.pattern}.*\n.*\S", text, re.MULTILINE)
    if len(packets) < len(expected):
        raise InvalidOption(
            f"Only {len(packets)} of the script's {len(expected)} cues can be read. Check that "
            "their times are whole and differ, or send the text alone.",
            "text",
        )
    cues = (_OTHER_MARKUP.sub("", data.decode(errors="ignore")).strip() for _, data in packets)
    cues = (_STYLE.sub(lambda tag: tag[0].lower(), cue) for cue in cues)
    return [html.unescape(cue) if kind == "webvtt" else cue for cue in cues]


def _one_line(text: str) -> str:
    lines = filter(None, map(tidy, text.splitlines()))
    return reduce(lambda so_far, line: so_far + separator(so_far, line) + line, lines, "")
