"""Live speech paced in real time: the wait for each turn's text, its errors, and how many streams.

Each stream speaks clips one after another, with a second of silence between them.
"""

import asyncio
import base64
import random
import time

import numpy as np
import openai

from benchmarks import servers
from benchmarks.corpus import Clip, arguments, grouped, pooled, read_clips, samples_of
from benchmarks.load import measure
from tests.support.live import pcm

CHUNK_SECONDS, BYTES_PER_SECOND = 0.04, 48_000
MOST_P95_SECONDS = 1.5


async def stream(url: str, clips: list[Clip], audio: dict, waits: list[float]):
    """The text of each clip, and the characters that came while they were being spoken."""
    pieces = [audio[clip.path] + bytes(BYTES_PER_SECOND) for clip in clips]
    ends = np.cumsum([1000 * len(piece) / BYTES_PER_SECOND for piece in pieces])
    texts, early, owner, stopped = [""] * len(clips), 0, {}, {}
    client = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none")
    async with client.realtime.connect(extra_query={"intent": "transcription"}) as connection:
        given = {"transcription": {"language": clips[0].language}}
        await connection.session.update(
            session={"type": "transcription", "audio": {"input": given}}
        )

        async def speak():
            data, size = b"".join(pieces), round(CHUNK_SECONDS * BYTES_PER_SECOND)
            started = time.perf_counter()
            for at in range(0, len(data), size):
                await asyncio.sleep(started + at / BYTES_PER_SECOND - time.perf_counter())
                chunk = base64.b64encode(data[at : at + size]).decode()
                await connection.input_audio_buffer.append(audio=chunk)
            await connection.input_audio_buffer.clear()  # its answer marks the end

        speaking, cleared = asyncio.create_task(speak()), False
        while not cleared or stopped:
            event = await connection.recv()
            match event.type.rpartition(".")[2]:
                case "speech_started":
                    owner[event.item_id] = np.searchsorted(ends[:-1], event.audio_start_ms + 500)
                case "speech_stopped":
                    stopped[event.item_id] = time.perf_counter()
                case "delta":
                    early += len(event.delta) * (event.item_id not in stopped)
                case "completed":
                    waits.append(time.perf_counter() - stopped.pop(event.item_id))
                    texts[owner[event.item_id]] += " " + event.transcript
                case "cleared":
                    cleared = True
                case "failed" | "error":
                    raise SystemExit(event.error.message)
        await speaking
    return texts, early


def speak_at_once(url: str, shares: list[list[Clip]], audio: dict):
    async def every():
        return await asyncio.gather(*(stream(url, share, audio, waits) for share in shares))

    waits: list[float] = []
    results = asyncio.run(every())
    texts = [text for found, _ in results for text in found]
    median, high = np.percentile(waits, [50, 95])
    early = sum(early for _, early in results) / sum(map(len, texts))
    print(
        f"{len(shares)} streams, {len(waits)} turns: {median:.2f} s at the median, {high:.2f} at "
        f"p95; {early:.0%} of the text came before its turn ended",
        flush=True,
    )
    return texts, high


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--streams", type=int, nargs="+", default=[4, 6, 8, 12, 16, 24, 32])
    given = parser.parse_args()
    clips = max(grouped(read_clips(given.speech), given.sets).values(), key=len)
    audio = {clip.path: pcm(samples_of(clip)) for clip in clips}
    with servers.ours(given.model) as server:
        # Two streams leave the model time for its guesses, which are what could cost accuracy.
        ordered = clips[::2] + clips[1::2]
        live, _ = speak_at_once(server.url, [clips[::2], clips[1::2]], audio)
        files = measure(server.url, ordered, 16, lambda clip: {"language": clip.language}).texts
        for name, texts in {"live": live, "as files": files}.items():
            print(name, {m: round(s.percent, 2) for m, s in pooled(ordered, texts).items()})
        rng = random.Random(0)
        for count in given.streams:
            shares = [rng.sample(clips, min(6, len(clips))) for _ in range(count)]
            if speak_at_once(server.url, shares, audio)[1] > MOST_P95_SECONDS:
                break


if __name__ == "__main__":
    main()
