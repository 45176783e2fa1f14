"""A recording's language is judged from all of it. The windows here are ballots, with no model."""

import asyncio

import pytest

from asr_server.options import Options
from asr_server.pipeline import recording
from asr_server.transcript import Transcript


@pytest.mark.parametrize(
    ("windows", "language", "decodings"),
    [
        (["en"] * 100, "en", 100),
        (["en"] * 60 + ["fr"] * 40, "en", 100),
        (["fr"] * 2 + ["en"] * 98, "en", 110),  # the wrong start is given up after five minutes
        (["fr"] * 2 + ["en"] * 3, "en", 10),
        (["fr"] * 2 + ["de"] * 10 + ["en"] * 88, "en", 210),
    ],
)
def test_the_work_starts_again_only_if_the_opening_misleads(
    monkeypatch, windows, language, decodings
):
    decoded, progress = [], []

    async def stream(model, file, options, warnings, is_watched, through, poll):
        poll.chosen = poll.chosen or windows[0]
        for number, spoken in enumerate(windows, 1):
            poll.ballots[spoken] += 30
            decoded.append(poll.chosen)
            yield Transcript((), 0, (f"{number} in {poll.chosen}",), reached=number * 16_000)

    async def note(seconds):
        progress.append(seconds)

    monkeypatch.setattr(recording, "stream", stream)
    result = asyncio.run(recording.transcribe(None, None, Options(), (), note))
    assert list(result.warnings) == [f"{n + 1} in {language}" for n in range(len(windows))]
    assert len(decoded) == decodings and progress == list(range(1, len(windows) + 1))
