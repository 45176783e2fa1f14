import asyncio

import pytest

from asr_server.transcript import Options
from asr_server.worker.batcher import Batcher
from asr_server.worker.messages import Job
from asr_server.worker.story import Story
from tests.support.media import read, wav
from tests.support.models import start_engine


@pytest.fixture(scope="session")
def engine(whisper):
    return start_engine(whisper, "transformers")


@pytest.fixture
def tell(whisper, engine):
    """Run the real story, with `fault(number, generation)` free to spoil each decoding."""

    def tell(audio, fault=lambda number, answer: answer, options=None, voted="en", follows=None):
        decodings = []

        class Faulty(Batcher):
            async def decode(self, prompt, sampling, place):
                decodings.append(prompt)
                return fault(len(decodings), await super().decode(prompt, sampling, place))

        async def run():
            batcher = Faulty(whisper, engine)
            driving = asyncio.create_task(batcher.run())
            job = Job(tuple(read(wav(audio))[1]), options or Options(), voted, follows=follows)
            try:
                return await Story(job, whisper, batcher).run(lambda language: None)
            finally:
                driving.cancel()

        return asyncio.run(run()), decodings

    return tell
