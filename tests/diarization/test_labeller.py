import asyncio
from types import SimpleNamespace

import pytest

from asr_server.messages import Outcome
from asr_server.options import Options
from asr_server.pipeline.flow import Origin
from asr_server.pipeline.speakers import WORDLESS_CHANNEL, SpeakerLabeller
from asr_server.transcript import Segment

SAID = Segment(0, 8000, "Yes.", "en", (), 0, 0, "stop", ())


@pytest.mark.parametrize(
    ("options", "worded", "warnings"),
    [
        (Options(speakers=2), [0], [WORDLESS_CHANNEL]),
        (Options(diarize=True, known_speaker_names=("Al", "Bo")), [1], [WORDLESS_CHANNEL]),
        (Options(speakers=2), [0, 1], []),
        (Options(speakers=2), [], []),
        (Options(channels=True), [0], []),
    ],
)
def test_a_channel_that_is_counted_as_a_person_should_have_words(options, worded, warnings):
    async def outcomes():
        for channel in (0, 1):
            yield Origin(0, channel), Outcome((SAID,) * (channel in worded))

    async def label():
        return [each async for each in labeller.labelled(SimpleNamespace(outcomes=outcomes))]

    labeller = SpeakerLabeller(None, options, SimpleNamespace(channels=[0, 1]))
    asyncio.run(label())
    assert labeller.warnings == warnings
