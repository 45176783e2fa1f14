"""Read a script that is to be aligned: plain text, SubRip or WebVTT."""

import html
import io
import itertools
import re
from dataclasses import dataclass

import av

from asr_server.errors import InvalidOption
from asr_server.text.words import bare, join, tidy

# Whatever looks like a cue's times. They are not needed, so FFmpeg is given sound ones.
_TIMES = re.compile(r"^[ \t]*-?\d+:[\d:,.]+[ \t]*[-–—]+ ?>[ \t]*-?\d+:\d.*", re.MULTILINE)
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
    kind = "webvtt" if text.startswith("WEBVTT") else "srt"
    mark, numbers = "." if kind == "webvtt" else ",", itertools.count()

    def sound_times(_: re.Match[str]) -> str:
        hours, rest = divmod(next(numbers), 3600)
        clock = f"{hours:02}:{rest // 60:02}:{rest % 60:02}{mark}"
        return f"{clock}000 --> {clock}500"

    text = _TIMES.sub(sound_times, text) + "\n\n"
    try:
        with av.open(io.BytesIO(text.encode(errors="ignore")), "r", kind) as container:
            packets = [bytes(packet) for packet in container.demux() if packet.size]
    except av.FFmpegError:
        packets = []
    # FFmpeg passes over a cue with no text, which is no loss. Otherwise none may go missing.
    expected = re.findall(r"(?m)^[\d:,.]+ --> .*\n.*\S", text)
    if len(packets) < len(expected):
        raise InvalidOption(
            "Some of the script's cues cannot be read. Check that each has its times on a line of "
            "their own, and a blank line after it, or send the text alone.",
            "text",
        )
    cues = (_OTHER_MARKUP.sub("", data.decode(errors="ignore")).strip() for data in packets)
    cues = (_STYLE.sub(lambda tag: tag[0].lower(), cue) for cue in cues)
    return [html.unescape(cue) if kind == "webvtt" else cue for cue in cues]


def _one_line(text: str) -> str:
    return join(map(tidy, text.split("\n")))
