"""A window's edge falls in a number. The model here writes what each window would give it."""

import asyncio
import io
from itertools import pairwise

import pytest

from asr_server.audio.recording import Recording
from asr_server.messages import Outcome
from asr_server.options import Options
from asr_server.pipeline.flow import Flow
from asr_server.transcript import Segment, text_of
from tests.support.media import read, wav
from tests.support.speech import SENTENCES, talk

OPTIONS = Options(languages=("en",))


class Lease:
    share = 4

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


@pytest.mark.parametrize(
    ("before", "after"), [("It is 20.", "So it is."), ("So it is.", "20 came.")]
)
def test_a_number_on_one_side_alone_costs_nothing(before, after):
    text, windows = transcribed(before, after, "Never.")
    assert text == f"{before} {after}" and len(windows) == 2
