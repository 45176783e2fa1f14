"""Find the cues in a subtitle file, and write the same file with other times.

Subtitle libraries write a file anew from what they understood of it, and so lose voices, settings,
notes and comments. Here the file stays a string, and only the places of its times are written to.
"""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from typing import Literal

from asr_server.errors import InvalidOption
from asr_server.text.words import tidy
from asr_server.transcript import SAMPLE_RATE, Span

Kind = Literal["srt", "vtt", "ass", "sbv"]
Place = tuple[int, int]  # in the file's text

STYLE = re.compile(r"(</?[ibu]>)", re.IGNORECASE)
_SPACE = r"[^\S\n]*+"
# A cue's times, however badly they are written.
_ARROW_TIMES = re.compile(
    rf"^{_SPACE}(-?\d+:[\d:,.]++){_SPACE}[-–—]++ ?>{_SPACE}(-?\d+:\d[\d:,.]*).*", re.MULTILINE
)
_AGENDA = re.compile(
    r"\s*+\d+:\d\d\s*+[-–—]++ ?>\s*+\d+:\d\d\s++\w"
)  # "9:30 -> 10:00 Tea" is prose
_SBV_TIMES = re.compile(
    rf"^{_SPACE}(\d+:\d+:\d+\.\d+) ?, ?(\d+:\d+:\d+\.\d+){_SPACE}$", re.MULTILINE
)
_TIME = re.compile(r"(-?)(?:(\d{1,4}):)?(\d{1,4}):(\d{1,4})(?:[.,:](\d{1,9}))?")
_FULL_TIME = re.compile(r"\d:\d\d:\d\d[.,]\d")
_WORD_TIME = re.compile(r"<(\d+:[\d:.]+)>")  # in WebVTT, as for karaoke
_BLANK_LINES = re.compile(r"\n\s*\n")
_NOTE = re.compile(r"(?:NOTE|STYLE|REGION)\b")
_OTHER_MARKUP = re.compile(
    r"<rt>[^<>]*|</?(?:font|ruby|rt|lang|span|[csv])\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE
)
_BREAK = re.compile(r"\\N|<br ?/?>|\[br\]")

_ASS = re.compile(r"^(?:\[Script Info\]|Dialogue: ?[\w=]*, ?\d+:\d)", re.MULTILINE)
_ASS_LINE = re.compile(rf"^{_SPACE}(Format|Dialogue|Comment):(.*)", re.MULTILINE)
_ASS_FIELDS = ["layer", "start", "end", "style", "name", "left", "right", "up", "effect", "text"]
_ASS_OVERRIDES = re.compile(r"\{([^{}]*)\}")
_ASS_SWITCH = re.compile(r"\\([ibup])(\d+)")


@dataclass(frozen=True)
class WrittenCue:
    text: str  # with line breaks, <i>, <b> and <u>. Empty if it shows no words of its own
    times: Span
    places: tuple[Place, Place]  # of its start and its end
    word_places: tuple[Place, ...] = ()  # of the times inside it


@dataclass(frozen=True)
class SubtitleFile:
    kind: Kind
    text: str
    cues: Sequence[WrittenCue]  # in the order of the speech

    def with_times(self, spans: Sequence[Span]) -> str:
        """The file, with these times for its cues."""
        times: dict[Place, int] = {}
        for cue, span in zip(self.cues, spans, strict=True):
            times.update(zip(cue.places, span, strict=True))
            for start, end in cue.word_places:
                moved = _samples(self.text[start:end]) + span.start - cue.times.start
                times[start, end] = min(max(span.start, moved), span.end)
        pieces: list[str] = []
        reached = 0
        for (start, end), time in sorted(times.items()):
            pieces += self.text[reached:start], _written(time, self.kind, self.text[start:end])
            reached = end
        return "".join(pieces) + self.text[reached:]


def subtitle_file(text: str) -> SubtitleFile | None:
    """The text as subtitles, unless it is none of SubRip, WebVTT, ASS, SSA and SBV."""
    text = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))
    kind: Kind
    if _ASS.search(text):  # its lines may come in any order
        return SubtitleFile("ass", text, _without_layers(sorted(_events(text), key=_start)))
    if text.lstrip().startswith("WEBVTT"):
        kind, times = "vtt", _ARROW_TIMES
    elif not all(_AGENDA.match(line[0]) for line in _ARROW_TIMES.finditer(text)):
        kind, times = "srt", _ARROW_TIMES
    elif _SBV_TIMES.search(text):
        kind, times = "sbv", _SBV_TIMES
    else:
        return None
    return SubtitleFile(kind, text, _unrolled(list(_cues(text, kind, times))))


def _cues(text: str, kind: Kind, times: re.Pattern[str]) -> Iterator[WrittenCue]:
    """The cues of a format in which a line of times comes before the text."""
    lines = list(times.finditer(text))
    for line, following in zip_longest(lines, lines[1:]):
        body = text[line.end() : following.start() if following else len(text)]
        written = _cue_text(body, kind, is_last=not following)
        plain = _plain(written or "", kind)
        # Two times in a line are more likely another cue's than words.
        if written is None or any(len(_FULL_TIME.findall(row)) > 1 for row in plain.split("\n")):
            raise _unreadable(text, line.start())
        inside = _WORD_TIME.finditer(text, line.end(), line.end() + len(body))
        yield WrittenCue(
            plain,
            Span(_samples(line[1]), _samples(line[2])),
            (line.span(1), line.span(2)),
            tuple(time.span(1) for time in inside),
        )


def _cue_text(body: str, kind: Kind, is_last: bool) -> str | None:
    """What a cue shows, of all that follows its times. None if some text belongs to no cue."""
    if kind == "vtt":
        # YouTube opens a cue with a line of one space.
        first, *others = _BLANK_LINES.split(re.sub(r"\A\n[^\S\n]+(?=\n)", "", body))
        others = [block for block in others if block.strip() and not _NOTE.match(block)]
        if is_last:
            return "\n".join([first, *others])
        is_name = len(others) == 1 and others[0].count("\n") == 1 and body.endswith(others[0])
        return first if is_name or not others else None
    before, _, last = body.rstrip().rpartition("\n")
    stands_apart = not before.rpartition("\n")[2].strip() and "\n" in before
    is_attached = body[len(body.rstrip()) :].count("\n") == 1 and bool(before)
    is_number = kind == "srt" and not is_last and last.strip().lstrip("\ufeff").isdecimal()
    return before if is_number and (stands_apart or is_attached) else body


def _plain(written: str, kind: Kind) -> str:
    """A cue's text with no markup but line breaks, italics, bold and underlining."""
    parts = STYLE.split(
        _OTHER_MARKUP.sub("", written if kind == "vtt" else _BREAK.sub("\n", written))
    )
    parts[1::2] = map(str.lower, parts[1::2])
    if kind == "vtt":
        parts[::2] = (_as_text(_unescaped(part)) for part in parts[::2])
    return _lines("".join(parts))


def _unescaped(text: str) -> str:
    return html.unescape(re.sub(r"&#\d{9,}", "\ufffd", text))  # Python refuses huge numbers


def _as_text(text: str) -> str:
    """Break up what only looks like a style, as our own SubRip does."""
    return STYLE.sub(lambda tag: f"<\u2060{tag[0][1:]}", text)


def _lines(text: str) -> str:
    return "\n".join(filter(None, map(tidy, text.split("\n"))))


def _unrolled(cues: list[WrittenCue]) -> list[WrittenCue]:
    """Rolling captions, such as YouTube's, repeat the lines above the new one. Drop the repeats."""
    lines = [cue.text.split("\n") if cue.text else [] for cue in cues]
    repeats = [0, *(_repeated(before, own) for before, own in pairwise(lines))][: len(cues)]
    rolls = any(0 < count < len(own) for count, own in zip(repeats, lines, strict=True))
    if not rolls or 3 * sum(map(bool, repeats)) < len(cues):
        return cues
    return [
        replace(cue, text="\n".join(own[count:]))
        for cue, own, count in zip(cues, lines, repeats, strict=True)
    ]


def _repeated(before: list[str], lines: list[str]) -> int:
    """How many of the first lines ended the cue before. Of several, the last is always new."""
    counts = range(min(3, len(before), max(1, len(lines) - 1)), 0, -1)
    return next((count for count in counts if before[-count:] == lines[:count]), 0)


def _events(text: str) -> Iterator[WrittenCue]:
    """The cues of ASS or SSA. A comment has times too, and moves with the rest."""
    names = _ASS_FIELDS
    for line in _ASS_LINE.finditer(text):
        if line[1] == "Format":
            stated = [name.strip().lower() for name in line[2].split(",")]
            names = stated if {"start", "end"} <= set(stated[:-1]) else names
            continue
        values = line[2].split(",", len(names) - 1)
        if len(values) < len(names):
            if line[1] == "Comment":
                continue
            raise _unreadable(text, line.start())
        start, end = (_place_of(names.index(n), values, line.start(2)) for n in ("start", "end"))
        times = Span(_samples(text[slice(*start)]), _samples(text[slice(*end)]))
        yield WrittenCue(
            _ass_text(values[-1]) if line[1] == "Dialogue" else "", times, (start, end)
        )


def _place_of(number: int, values: list[str], first: int) -> Place:
    end = first + len(",".join(values[: number + 1]))
    return end - len(values[number].lstrip()), end


def _ass_text(written: str) -> str:
    pieces: list[str] = []
    switches: dict[str, bool] = {}
    for overrides, shown in zip(*[iter(["", *_ASS_OVERRIDES.split(written)])] * 2, strict=True):
        switches |= {name: bool(value.strip("0")) for name, value in _ASS_SWITCH.findall(overrides)}
        if shown and not switches.get("p"):  # or it is a drawing
            styles = [name for name in "ibu" if switches.get(name)]
            pieces += (f"<{name}>" for name in styles)
            pieces.append(_as_text(re.sub(r"\\[nh]", " ", shown.replace(r"\N", "\n"))))
            pieces += (f"</{name}>" for name in reversed(styles))
    return _lines("".join(pieces))


def _without_layers(cues: list[WrittenCue]) -> list[WrittenCue]:
    """A line that is drawn several times over, as for a border, is still said once."""
    first = {(cue.text, cue.times): cue for cue in reversed(cues)}
    return [cue if first[cue.text, cue.times] is cue else replace(cue, text="") for cue in cues]


def _start(cue: WrittenCue) -> int:
    return cue.times.start


def _samples(time: str) -> int:
    """A written time. One that makes no sense counts as 0, since the speech will replace it."""
    if not (found := _TIME.fullmatch(time.strip())):
        return 0
    sign, hours, minutes, seconds, fraction = found.groups("0")
    whole = 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")
    return round((-whole if sign else whole) * SAMPLE_RATE)


def _written(time: int, kind: Kind, old: str) -> str:
    """A time as the format writes it, with as many digits for the hours as the old one had."""
    digits = 2 if kind == "ass" else 3
    seconds, fraction = divmod(round(time * 10**digits / SAMPLE_RATE), 10**digits)
    hours, mark = seconds // 3600, "," if kind == "srt" else "."
    rest = f"{seconds // 60 % 60:02}:{seconds % 60:02}{mark}{fraction:0{digits}}"
    if kind == "vtt" and not hours and old.count(":") == 1:
        return rest
    return f"{hours:0{2 if kind in ('srt', 'vtt') or old.find(':') == 2 else 1}}:{rest}"


def _unreadable(text: str, place: int) -> InvalidOption:
    line = text.count("\n", 0, place) + 1
    return InvalidOption(
        f"The script's cues cannot be read, from line {line}. Check that each cue has its times "
        "and its text as the format lays them out, or send the text alone.",
        "text",
    )
