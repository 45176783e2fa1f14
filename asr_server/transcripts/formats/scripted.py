"""An alignment in any format. `spoken` and `rendered` are its two steps, on plain values."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from asr_server.errors import InvalidOption
from asr_server.transcript import Segment, Span, Transcript
from asr_server.transcripts.editing.alignment import aligned
from asr_server.transcripts.editing.script import read_script, spoken_text
from asr_server.transcripts.editing.subtitle_file import Kind, subtitle_file
from asr_server.transcripts.estimates import shared_by_letters
from asr_server.transcripts.formats import render, subtitles
from asr_server.transcripts.formats.cue_moves import LEAST_SHOWN, Moves
from asr_server.transcripts.formats.cue_times import INSTANT
from asr_server.transcripts.formats.cues import own_cue
from asr_server.transcripts.formats.layout import CueLimits, Layout

# The formats that are written only by changing a script's times, and the kind of that script.
OWN_FORMATS: dict[str, Kind] = {"ass": "ass", "ssa": "ass", "sbv": "sbv"}


class Alignment:
    """A script with its times: as a transcript, and as the subtitles that keep its own cues."""

    def __init__(self, heard: Transcript, script: str, limits: CueLimits) -> None:
        passages, file = read_script(script), subtitle_file(script)
        self.transcript = aligned(heard, passages)
        self.subtitles: dict[str, str] = {}  # by format
        if not file:
            return
        segments = {p.number: s for p, s in zip(passages, self.transcript.segments, strict=True)}
        moves = Moves([cue.times for cue in file.cues], segments, limits, heard.duration)
        self.transcript = replace(
            self.transcript,
            segments=tuple(_in_pauses(segments, moves, heard.duration)),
            warnings=(*self.transcript.warnings, *_unseen(segments, moves.spans)),
        )
        if limits.keeps_cues:
            spans = sorted((moves.spans[number].start, number) for number in segments)
            cues = [
                replace(own_cue(segments[n]), start=at, end=moves.spans[n].end) for at, n in spans
            ]
            self.subtitles = {"srt": subtitles.srt_of(cues), "vtt": subtitles.vtt_of(cues)}
            names = [name for name, kind in OWN_FORMATS.items() if kind == file.kind]
            self.subtitles |= dict.fromkeys([file.kind, *names], file.with_times(moves.spans))


def spoken(script: str, formats: Iterable[str], limits: CueLimits) -> str:
    """The words to listen for. Raises InvalidOption if the script cannot give those formats."""
    passages = read_script(script)
    for name in OWN_FORMATS.keys() & set(formats):
        if not (file := subtitle_file(script)) or file.kind != OWN_FORMATS[name]:
            raise InvalidOption(
                f"{name} is written only for a script that is {name.upper()}. Ask for srt or vtt.",
                "response_format",
            )
        if not limits.keeps_cues:
            raise InvalidOption(
                f"{name} keeps the script's lines. Leave out max_line_width and max_line_count, "
                "or ask for srt or vtt.",
                "response_format",
            )
    return spoken_text(passages)


def rendered(heard: Transcript, script: str, layout: Layout, name: str) -> render.Rendering:
    """The answer in the format of that name, which is the layout's or one of `OWN_FORMATS`."""
    found, kind = Alignment(heard, script, layout), layout.response_format
    if name in found.subtitles:
        return render.Rendering(found.subtitles[name].encode(), kind, found.transcript.warnings)
    answer = render.rendering(found.transcript, layout)
    if found.subtitles and "subtitles" in layout.include and kind.endswith("json"):
        body = json.loads(answer.body) | {key: found.subtitles[key] for key in ("srt", "vtt")}
        return answer._replace(body=f"{json.dumps(body, ensure_ascii=False)}\n".encode())
    return answer


def _in_pauses(segments: Mapping[int, Segment], moves: Moves, duration: int) -> Iterator[Segment]:
    """The segments. Those with no speech are where their cues are, as far as nobody speaks."""
    speech = (segment.start for number, segment in segments.items() if number in moves.spoken)
    reached, resumes = 0, next(speech, duration)
    for number, segment in segments.items():
        if number in moves.spoken:
            reached, resumes = segment.end, next(speech, max(duration, segment.end))
            yield segment
            continue
        start, end = (max(reached, min(time, resumes)) for time in moves.spans[number])
        reached = end if end - start >= LEAST_SHOWN else start
        times = shared_by_letters(Span(start, reached), (word.text for word in segment.words))
        words = (replace(w, start=a, end=b) for w, (a, b) in zip(segment.words, times, strict=True))
        yield replace(segment, start=start, end=reached, words=tuple(words))


def _unseen(segments: Mapping[int, Segment], spans: Sequence[Span]) -> Iterator[str]:
    texts = [s.text for n, s in segments.items() if spans[n].end - spans[n].start <= INSTANT]
    if texts:
        yield (
            f"The recording has no room for {len(texts)} of the script's cues, of which the first "
            f'is "{texts[0][:100]}". They are kept, with no time on the screen.'
        )
