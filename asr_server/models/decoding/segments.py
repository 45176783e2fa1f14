"""A window's accepted words as segments on the recording's timeline."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from statistics import fmean

from asr_server.audio.window import FRAME, Window
from asr_server.models.decoding.hypothesis import Decoded
from asr_server.models.decoding.placed import PlacedWord, token_words
from asr_server.options import Options
from asr_server.transcript import Segment, Span, Token
from asr_server.transcripts.segments import sentences


def sentence_segments(placed: Sequence[PlacedWord]) -> list[Segment]:
    """A segment for each sentence, with its words."""
    found = []
    for run in _runs(placed):
        for part in sentences([each.word for each in run], run[0].source.hypothesis.language):
            first, *rest = (each.word for each in run[part])
            said = (replace(first, text=first.text.lstrip()), *rest)
            extent = Span(first.start, said[-1].end)
            found.append(replace(_joined(run[part], extent), words=said))
    return found


def window_segments(window: Window, placed: Sequence[PlacedWord]) -> list[Segment]:
    """A segment for each run of words from one decoding, with no word times."""
    runs = _runs(placed)
    starts = [int(window.positions.searchsorted(run[0].word.start // FRAME)) for run in runs[1:]]
    found = []
    for run, (start, end) in zip(runs, pairwise([0, *starts, len(window)]), strict=False):
        part = window[start : max(end, start + 1)]
        found.append(replace(_joined(run, part.extent()), speech=_speech(part)))
    return found


def untimed_segments(decoded: Decoded, options: Options) -> list[Segment]:
    """One segment for the window, or none if it has no words."""
    text = "".join(word.text for word in token_words(decoded, options))
    segment = _segment(decoded, decoded.window.extent(), text, decoded.hypothesis.tokens)
    return [replace(segment, speech=_speech(decoded.window))] if text else []


def _runs(placed: Sequence[PlacedWord]) -> list[list[PlacedWord]]:
    return [list(run) for _, run in groupby(placed, lambda each: id(each.source))]


def _speech(window: Window) -> tuple[Span, ...]:
    return tuple(window.in_recording(*span) for span in window.speech())


def _joined(run: Sequence[PlacedWord], extent: Span) -> Segment:
    text = "".join(each.word.text for each in run).lstrip()
    return _segment(run[0].source, extent, text, tuple(t for each in run for t in each.tokens))


def _segment(decoded: Decoded, extent: Span, text: str, tokens: tuple[Token, ...]) -> Segment:
    hypothesis, no_speech = decoded.hypothesis, decoded.audio.no_speech_prob
    return Segment(
        *extent,
        text=text,
        language=hypothesis.language,
        tokens=tokens,
        temperature=hypothesis.temperature,
        no_speech_prob=1 - decoded.window.speech_confidence if no_speech is None else no_speech,
        finish_reason=hypothesis.finish_reason,
        avg_logprob=fmean(token.logprob for token in tokens) if tokens else hypothesis.logprob,
    )
