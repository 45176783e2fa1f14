import asyncio

import pytest

from asr_server.messages import Outcome, WorkItem
from asr_server.options import Options
from asr_server.worker.scheduler import Rank, Scheduler
from asr_server.worker.service import outcome_of
from tests.support.media import read, wav


@pytest.fixture
def decode(whisper, plain_engine):
    """Transcribe with the real model. `fault(number, generation)` may spoil each decoding."""
    from asr_server.models.decoding.transcribe import transcribe_windows
    from asr_server.models.tokens.batcher import Batcher
    from asr_server.models.tokens.passes import TokenPasses

    def decode(
        audio,
        fault=lambda number, answer: answer,
        options=None,
        voted="en",
        follows=None,
        check=True,
        model=whisper,
    ):
        decodings, chosen = [], options or Options()

        class Faulty(Batcher):
            async def decode(self, prompt, sampling, rank):
                decodings.append(prompt)
                return fault(len(decodings), await super().decode(prompt, sampling, rank))

        async def run():
            batcher = Faulty(model, plain_engine, scheduler := Scheduler())
            driving = asyncio.create_task(scheduler.run())
            item = WorkItem(
                tuple(read(wav(audio), vad_filter=chosen.vad_filter)[1]),
                chosen,
                voted,
                follows=follows,
            )
            try:
                work = transcribe_windows(
                    TokenPasses(item, Rank(), model, batcher, check),
                    item.windows,
                    lambda code: None,
                )
                return sum(map(outcome_of, await scheduler.callers.spawn(work)), Outcome())
            finally:
                driving.cancel()

        return asyncio.run(run()), decodings

    return decode


@pytest.fixture
def writes(whisper):
    """A fault that makes the first decodings give this text."""

    from asr_server.models.tokens.prompts import Generation

    def writes(text, logprob=-0.1, decodings=1, later=lambda answer: answer):
        tokens = tuple(whisper.vocabulary.encode(" " + text))
        written = Generation(tokens, (logprob,) * len(tokens), "stop")
        return lambda number, answer: written if number <= decodings else later(answer)

    return writes
