"""Speak a recording to a local server through LiveKit's and Pipecat's own clients.

Those need an environment of their own, since their dependencies are not ours:

    pip install livekit-plugins-deepgram livekit-plugins-openai 'pipecat-ai[deepgram,openai]'
    python scripts/try_agents.py speech.wav 8000

The file must be 16-bit mono at 24 kHz.
"""

import asyncio
import sys
import time
import wave

import aiohttp
from livekit import rtc
from livekit.plugins import deepgram, openai
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.deepgram.stt import DeepgramSTTService
from pipecat.services.openai.stt import OpenAIRealtimeSTTService
from pipecat.workers.runner import WorkerRunner

RATE, CHUNK_BYTES, QUIET_SECONDS = 24_000, 960, 4


async def paced(audio: bytes):
    audio, began = audio + bytes(2 * RATE * QUIET_SECONDS), time.monotonic()
    for at in range(0, len(audio) - CHUNK_BYTES, CHUNK_BYTES):
        await asyncio.sleep(began + at / 2 / RATE - time.monotonic())
        yield audio[at : at + CHUNK_BYTES]


def show(began: float, *parts: object) -> None:
    print(f"{time.monotonic() - began:6.2f}", *parts, flush=True)


async def through_livekit(stt, audio: bytes) -> None:
    stream, began = stt.stream(), time.monotonic()

    async def speak():
        async for chunk in paced(audio):
            stream.push_frame(rtc.AudioFrame(chunk, RATE, 1, len(chunk) // 2))
        await stream.aclose()

    speaking = asyncio.create_task(speak())
    async for event in stream:
        heard = [(each.text, f"{len(each.words or ())} timed words") for each in event.alternatives]
        show(began, event.type.value, *heard)
    await speaking


async def through_pipecat(stt, audio: bytes) -> None:
    began = time.monotonic()

    class Printer(FrameProcessor):
        async def process_frame(self, frame, direction):
            await super().process_frame(frame, direction)
            if isinstance(frame, frames.TextFrame):
                show(began, type(frame).__name__, frame.text)
            await self.push_frame(frame, direction)

    worker = PipelineWorker(
        Pipeline([stt, Printer()]), params=PipelineParams(audio_in_sample_rate=RATE)
    )

    async def speak():
        async for chunk in paced(audio):
            await worker.queue_frame(frames.InputAudioRawFrame(chunk, RATE, 1))
        await worker.queue_frames([frames.VADUserStoppedSpeakingFrame(), frames.EndFrame()])

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await asyncio.gather(runner.run(), speak())


async def main(path: str, port: str) -> None:
    with wave.open(path) as file:
        audio = file.readframes(file.getnframes())
    host, key = f"127.0.0.1:{int(port)}", {"api_key": "none"}
    semantic = {"turn_detection": {"type": "semantic_vad"}}
    async with aiohttp.ClientSession() as http:
        print("LiveKit, Deepgram")
        stt = deepgram.STT(base_url=f"http://{host}/v1/listen", http_session=http, **key)
        await through_livekit(stt, audio)
        whole = await stt.recognize(rtc.AudioFrame(audio, RATE, 1, len(audio) // 2))
        print("As a file:", whole.alternatives[0].text)
        print("LiveKit, OpenAI")
        stt = openai.STT(base_url=f"http://{host}/v1", use_realtime=True, **semantic, **key)
        stt._session = http  # outside an agent's job, it has no session of its own
        await through_livekit(stt, audio)
    print("Pipecat, Deepgram")
    await through_pipecat(DeepgramSTTService(base_url=f"http://{host}", **key), audio)
    print("Pipecat, OpenAI")
    stt = OpenAIRealtimeSTTService(base_url=f"ws://{host}/v1/realtime", **semantic, **key)
    await through_pipecat(stt, audio)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
