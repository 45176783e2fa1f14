"""Live speech, as a voice agent hears it: the wait for text, turns cut off, errors and speakers.

Each stream speaks a turn in real time, and stays quiet until a second after its final text.
"""

import asyncio
import pickle
import random
import time
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asr_server.audio.live import Boundary, TurnFinder, TurnRules
from asr_server.transcript import SAMPLE_RATE
from asr_server.transcripts.scoring import score
from benchmarks import servers
from benchmarks.corpus import arguments, decoded
from benchmarks.dialogues import HALVES
from benchmarks.live_clients import Client, Listen, Realtime
from benchmarks.speakers import ask, rows_in, wrong_words
from benchmarks.spoken_turns import SpokenTurn, all_turns
from tests.support.media import wav
from tests.support.speech import join, pink_noise, resample, silence

CHUNK = SAMPLE_RATE // 50
REPLY_SECONDS, PATIENCE_SECONDS = 1, 4
TIMER_LAG_SECONDS = 0.1  # by which server_vad's text comes after its silence has passed
ROUTES = {
    "listen": Listen,
    "semantic_vad": partial(Realtime, type="semantic_vad"),
    "server_vad": partial(Realtime, type="server_vad"),
    "verbatim": partial(Listen, filler_words="true"),
}


class Answer(NamedTuple):
    turn: SpokenTurn
    texts: list[str]  # one for each turn that the server made of it
    wait: float  # from the end of its speech to its last text
    interims: list[float]  # when each text came, from the start of its speech


async def converse(client: Client, turns: Iterator[tuple[int, SpokenTurn]], answers: dict) -> None:
    await client.open()
    listening = asyncio.create_task(client.listen())
    began, sent = time.perf_counter(), 0

    async def speak(samples):
        nonlocal sent
        for at in range(0, len(samples), CHUNK):
            sent += len(chunk := samples[at : at + CHUNK])
            await asyncio.sleep(began + sent / SAMPLE_RATE - time.perf_counter())
            await client.send(chunk)

    for number, turn in turns:
        offset, quiet = sent / SAMPLE_RATE, pink_noise(1, turn.noise_level)
        client.endings.clear()
        client.texts_at.clear()
        await speak(turn.samples)
        while client.is_in_turn or sent / SAMPLE_RATE < offset + turn.end + PATIENCE_SECONDS:
            if not client.is_in_turn and any(
                e.until > offset + turn.end - 1 for e in client.endings
            ):
                break
            await speak(np.roll(quiet, sent)[: 2 * CHUNK])
        await speak(quiet[: REPLY_SECONDS * SAMPLE_RATE])
        while client.is_in_turn:
            await speak(np.roll(quiet, sent)[: 2 * CHUNK])
        worded = [ending for ending in client.endings if ending.text.strip()]
        wait = worded[-1].came_at - began - offset - turn.end if worded else np.nan
        interims = [at - began - offset - turn.start for at in client.texts_at]
        answers[number] = Answer(turn, [ending.text for ending in worded], wait, interims)
    listening.cancel()
    await client.socket.close()


def cut_by_timer(turn: SpokenTurn, seconds: float) -> bool:
    finder = TurnFinder(TurnRules(0.5, 300, round(1000 * seconds)))
    found = (each for step in finder.steps(turn.samples) for each in finder.take(step))
    return sum(isinstance(each, Boundary) and each.starts for each in found) > 1


def speak_at_once(url: str, route: str, streams: int, turns: list[SpokenTurn]) -> list[Answer]:
    """Each stream takes the next turn when it is free, so all stay busy to the end."""
    waiting, answers = iter(enumerate(turns)), {}

    async def every():
        await asyncio.gather(
            *(converse(ROUTES[route](url), waiting, answers) for _ in range(streams))
        )

    asyncio.run(every())
    return [answers[number] for number in range(len(turns))]


def waits(server: servers.Server, route: str, streams: int, turns: list[SpokenTurn]) -> None:
    answers = speak_at_once(server.url, route, streams, turns)
    median, high = np.nanpercentile([answer.wait for answer in answers], [50, 95])
    print(f"\n{route}, {streams} at once, {len(turns)} turns: {median:.2f} s, p95 {high:.2f}")
    for kind in ("all", *dict.fromkeys(turn.kind for turn in turns)):
        own = [answer for answer in answers if kind in ("all", answer.turn.kind)]
        timer = sum(cut_by_timer(a.turn, median - TIMER_LAG_SECONDS) for a in own)
        print(
            f"  {kind}: {np.nanmedian([a.wait for a in own]):.2f} s. Of {len(own)}, "
            f"{sum(len(a.texts) > 1 for a in own)} cut off ({timer} by silence alone at that "
            f"wait), and {sum(not a.texts for a in own)} with no text"
        )
    for lost in (answer.turn for answer in answers if not answer.texts):
        print(f"  No text for {lost.end - lost.start:.1f} s of {lost.kind}: {lost.text}")
    long = [a.interims for a in answers if a.interims and a.turn.end - a.turn.start > 1.5]
    first = np.percentile([times[0] for times in long], [50, 90]).round(2)
    gap = np.median([later - at for times in long for at, later in pairwise(times)] or np.nan)
    print(f"  First text after {first[0]} s (p90 {first[1]}), and then every {gap:.2f} s")
    scored = [answer for answer in answers if answer.turn.text]
    reference = " ".join(answer.turn.text for answer in scored)
    audio = wav(join(*(part for a in scored for part in (a.turn.samples, silence(1)))))
    live = score(reference, " ".join(text for a in scored for text in a.texts), "en")
    whole = score(reference, ask(server, audio, language="en")["text"], "en")
    print(f"  WER {live.percent:.2f}, and {whole.percent:.2f} as one file ({live.length} words)")


async def streamed(client: Listen, blocks) -> list[dict]:
    """The final words of audio that is sent as fast as it is taken."""
    await client.open()
    listening = asyncio.create_task(client.listen())
    for block in blocks:
        await client.send(block)
    await client.socket.send('{"type": "CloseStream"}')
    await listening
    return client.words


def speakers(server: servers.Server, rows: list[dict]) -> None:
    for row in (row for row in rows if "turns" in row):
        client = Listen(server.url, diarize="true", interim_results="false")
        words = asyncio.run(streamed(client, np.array_split(decoded(row["path"]), 500)))
        said = [{"speaker": word["speaker"], "text": word["word"]} for word in words]
        wrong, count = wrong_words(row["turns"], said)
        found = len({word["speaker"] for word in words})
        errors = score(row["text"], " ".join(word["punctuated_word"] for word in words), "en")
        print(
            f"{row['audio']}: {found} speakers, {wrong} of {count} wrong, WER {errors.percent:.2f}"
        )


def long_session(server: servers.Server, turn: SpokenTurn, minutes: int) -> None:
    """The same turn each half minute, at 44.1 kHz, so that resampling could drift too."""
    rate, client = 44_100, Listen(server.url, sample_rate=44_100, interim_results="false")
    block = resample(np.pad(turn.samples, (0, 30 * SAMPLE_RATE - len(turn.samples))), 16_000, rate)

    async def watch():
        memory, speaking = [], asyncio.create_task(streamed(client, [block] * 2 * minutes))
        while not (await asyncio.wait([speaking], timeout=1))[0]:
            memory.append(server.process.memory_info().rss >> 20)
        return memory

    memory, ends = asyncio.run(watch()), {}
    for word in client.words:
        ends[word["start"] // 30] = word["end"] % 30
    print(f"{len(ends)} of {2 * minutes} turns have text. By quarter, their last words end at")
    print([round(float(np.median(part)), 3) for part in np.array_split([*ends.values()], 4)], "s,")
    print("and the front process holds", [int(p.max()) for p in np.array_split(memory, 4)], "MB")


def main() -> None:
    parser = arguments(__doc__)
    parser.set_defaults(model="auto")
    add = parser.add_argument
    add("--half", choices=HALVES, default="report")
    add("--runs", nargs="*", default=["listen:1", "server_vad:1", "semantic_vad:1", "listen:6"])
    add("--turns-per-stream", type=int, default=40)
    add("--speakers", action="store_true")
    add("--minutes", type=int, help="of one long session")
    add("--out", type=Path, default=Path("build"), help="the turns are kept here")
    given = parser.parse_args()
    with servers.ours(given.model) as server:
        if not (kept := given.out / f"turns-{given.half}.pickle").exists():
            given.out.mkdir(parents=True, exist_ok=True)
            kept.write_bytes(pickle.dumps(all_turns(server, given.speech, given.half)))
        turns = pickle.loads(kept.read_bytes())
        random.Random(0).shuffle(turns)
        print(f"{given.model} on {servers.cpu_name()}")
        for route, streams in (run.split(":") for run in given.runs):
            speak_at_once(server.url, route, 1, [min(turns, key=lambda turn: abs(turn.end - 2))])
            waits(server, route, int(streams), turns[: given.turns_per_stream * int(streams)])
        if given.speakers:
            speakers(server, rows_in(given.speech, ["talks"], given.half))
        if given.minutes:
            long_session(server, min(turns, key=lambda turn: abs(turn.end - 3)), given.minutes)


if __name__ == "__main__":
    main()
