"""SubRip and WebVTT. Whatever the text holds, players show it as text."""

import html
import re
from collections.abc import Callable, Iterable
from functools import partial

from asr_server.transcript import SAMPLE_RATE, Transcript
from asr_server.transcripts.formats.cue_times import Cue
from asr_server.transcripts.formats.cues import cues
from asr_server.transcripts.formats.direction import embedded
from asr_server.transcripts.formats.layout import CueLimits

# SubRip has no escapes, so an invisible word joiner breaks up whatever looks like markup.
_SUBRIP_MARKUP = re.compile(r"--(?=>)|<(?=\s*/?\s*[A-Za-z>])|\{(?=\\|\w:)|\\(?=[Nnh])")
_STYLE = re.compile(r"(</?[ibu]>)")


def srt(transcript: Transcript, limits: CueLimits) -> str:
    return srt_of(cues(transcript, limits))


def vtt(transcript: Transcript, limits: CueLimits) -> str:
    return vtt_of(cues(transcript, limits))


def srt_of(found: Iterable[Cue]) -> str:
    blocks = []
    for number, cue in enumerate(found, 1):
        text = _text(cue, partial(_SUBRIP_MARKUP.sub, "\\g<0>\u2060"))
        blocks.append(f"{number}\n{_times(cue, ',')}\n{text}\n\n")
    return "".join(blocks)


def vtt_of(found: Iterable[Cue]) -> str:
    blocks = ["WEBVTT\n\n"]
    for cue in found:
        text = _text(cue, partial(html.escape, quote=False))
        blocks.append(f"{_times(cue, '.')}\n{text}\n\n")
    return "".join(blocks)


def milliseconds(samples: int) -> int:
    return round(samples * 1000 / SAMPLE_RATE)


def _text(cue: Cue, escape: Callable[[str], str]) -> str:
    text = "\n".join(cue.lines)
    parts = _STYLE.split(text) if cue.is_styled else [text]
    parts[::2] = map(escape, parts[::2])
    if cue.is_right_to_left:  # inside each style, since libass starts anew at every tag
        parts[::2] = map(embedded, parts[::2])
    return "".join(parts)


def _times(cue: Cue, decimal_mark: str) -> str:
    def clock(time: int) -> str:
        hours, minutes, seconds = time // 3_600_000, time // 60_000 % 60, time // 1000 % 60
        return f"{hours:02}:{minutes:02}:{seconds:02}{decimal_mark}{time % 1000:03}"

    start = milliseconds(cue.start)
    return f"{clock(start)} --> {clock(max(start + 1, milliseconds(cue.end)))}"
