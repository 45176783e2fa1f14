"""A window's edge falls in a number. The model here writes what each window would give it."""

import asyncio
import io
from dataclasses import replace
from itertools import pairwise

import pytest

from asr_server.audio.recording import Recording
from asr_server.messages import Outcome
from asr_server.options import Options, SpeechDetection
from asr_server.pipeline.edges import cut_elsewhere
from asr_server.pipeline.flow import Flow
from asr_server.transcript import SAMPLE_RATE, Segment, text_of
from tests.support.media import read, wav
from tests.support.speech import SENTENCES, talk

OPTIONS = Options(languages=("en",))


class Lease:
    share = ahead = 4

    def __init__(self, edge, before, after, across):
        self.windows = []
        self._edge, self._texts = edge, (before, after, across)

    async def run(self, item, on_vote):
        self.windows += item.windows
        return [Outcome((self._segment(window),)) for window in item.windows]

    def _segment(self, window):
        first, last = window.positions[[0, -1]]
        before, after, across = self._texts
        text = across if first < self._edge < last else "Words."
        text = {self._edge: before}.get(last, after if first == self._edge + 1 else text)
        return Segment(*window.extent(), text, "en", (), 0, 0, "stop")


def transcribed(before, after, across):
    audio = wav(talk(SENTENCES[:14], 0.3))
    first, second = read(audio)[1]
    lease = Lease(first.positions[-1], before, after, across)

    async def run():
        flow = Flow(Recording(io.BytesIO(audio), OPTIONS, 30), OPTIONS, lease)
        return [segment async for _, outcome in flow.outcomes() for segment in outcome.segments]

    segments = asyncio.run(run())
    assert (segments[0].start, segments[-1].end) == (first.extent().start, second.extent().end)
    assert all(a.end <= b.start for a, b in pairwise(segments))
    return text_of(segments), lease.windows


def test_the_audio_is_cut_elsewhere_and_none_is_lost_or_doubled():
    text, windows = transcribed("It is 2,000.", "And $500.", "It is $2,500.")
    assert text == "Words. It is $2,500. Words."
    assert sum(map(len, windows[2:])) == sum(map(len, windows[:2]))
    assert max(window.seconds for window in windows) <= 30


def test_with_the_detector_off_no_audio_is_dropped_for_lack_of_speech():
    _, windows = read(wav(talk(SENTENCES[:14], 0.3)))
    first, second = (replace(w, is_speech=w.is_speech & False) for w in windows)
    parts = cut_elsewhere(first, second, 30, SpeechDetection(enabled=False))
    assert sum(map(len, parts)) == len(first) + len(second)


def test_progress_goes_on_while_every_edge_has_a_number():
    lease = Lease(-9, "", "", "")
    lease._segment = lambda window: Segment(*window.extent(), "1 2 3", "en", (), 0, 0, "stop")

    async def run():
        audio = io.BytesIO(wav(talk(SENTENCES[:14] * 3, 0.3)))
        flow = Flow(Recording(audio, OPTIONS, 30), OPTIONS, lease)
        return [(at.start, outcome.segments[0].start) async for at, outcome in flow.outcomes()]

    for origin, start in asyncio.run(run()):
        assert 0 <= start - origin <= 30 * SAMPLE_RATE


@pytest.mark.parametrize(
    ("before", "after"), [("It is 20.", "So it is."), ("So it is.", "20 came.")]
)
def test_a_number_on_one_side_alone_costs_nothing(before, after):
    text, windows = transcribed(before, after, "Never.")
    assert text == f"{before} {after}" and len(windows) == 2
