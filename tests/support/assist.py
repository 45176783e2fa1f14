"""What Home Assistant does, with the wyoming package's client."""

import asyncio
import time

from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient


async def speak(port, samples, language="en", rate=16_000, in_real_time=False):
    """The answer, and the seconds from the end of the audio to it."""
    channels, data = samples.ndim, (samples.T * 32767).astype("<i2").tobytes()
    size = 2 * channels * rate // 50
    async with AsyncTcpClient("127.0.0.1", port) as client:
        await client.write_event(Transcribe(language=language).event())
        await client.write_event(AudioStart(rate, 2, channels).event())
        started = time.perf_counter()
        for number, at in enumerate(range(0, len(data), size), 1):
            await asyncio.sleep(in_real_time * (started + number / 50 - time.perf_counter()))
            await client.write_event(AudioChunk(rate, 2, channels, data[at : at + size]).event())
        await client.write_event(AudioStop().event())
        stopped = time.perf_counter()
        return await client.read_event(), time.perf_counter() - stopped
