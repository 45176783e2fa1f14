import asyncio
import io

from asr_server.audio.recording import Recording
from asr_server.messages import Outcome
from asr_server.options import Options
from asr_server.pipeline.flow import Flow
from tests.support.media import wav
from tests.support.speech import SENTENCES, talk


def test_reading_keeps_just_ahead_of_the_encoder_and_still_fills_the_batch():
    options, unheard, most_unheard = Options(languages=("en",)), [], []
    recording = Recording(io.BytesIO(wav(talk(SENTENCES[:14], 0.3))), options, 3)
    is_full = asyncio.Event()

    class Lease:
        share, ahead = 8, 3

        async def run(self, item, on_vote):
            unheard.append(item)
            most_unheard.append(len(unheard))
            await asyncio.sleep(0.1)
            unheard.remove(item)
            on_vote("en")
            if len(most_unheard) >= self.share:
                is_full.set()
            await is_full.wait()
            return [Outcome()]

    async def run():
        async with asyncio.timeout(60):
            return [each async for each in Flow(recording, options, Lease()).outcomes()]

    assert len(asyncio.run(run())) > Lease.share and max(most_unheard) <= Lease.ahead
