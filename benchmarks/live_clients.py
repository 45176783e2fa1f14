"""A client for each live route. Both note when text comes, and when a turn ends."""

import base64
import json
import time
from typing import NamedTuple
from urllib.parse import urlencode

import numpy as np
from websockets.asyncio.client import connect

from asr_server.transcript import SAMPLE_RATE


class Ending(NamedTuple):
    came_at: float  # by time.perf_counter
    until: float  # seconds of the stream
    text: str


class Client:
    def __init__(self, url: str, **query: str) -> None:
        self._url, self._query = url.replace("http", "ws"), query
        self.texts_at: list[float] = []  # when each text came, final or not
        self.endings: list[Ending] = []
        self.words: list[dict] = []
        self.is_in_turn = False

    async def listen(self) -> None:
        async for message in self.socket:
            self._note(json.loads(message), time.perf_counter())


class Listen(Client):
    _text = ""

    async def open(self) -> None:
        query = {"encoding": "linear16", "sample_rate": SAMPLE_RATE, "language": "en"}
        query |= {"interim_results": "true", "vad_events": "true"} | self._query
        url = f"{self._url}/v1/listen?{urlencode(query)}"
        self.socket = await connect(url, ping_interval=None, compression=None)

    async def send(self, samples: np.ndarray) -> None:
        await self.socket.send(_pcm(samples))

    def _note(self, message: dict, now: float) -> None:
        if message["type"] == "Error":
            raise SystemExit(message["description"])
        self.is_in_turn |= message["type"] == "SpeechStarted"
        if message["type"] != "Results":
            return
        [best] = message["channel"]["alternatives"]
        self.is_in_turn = not message["speech_final"]
        if best["transcript"]:
            self.texts_at.append(now)
        if message["is_final"]:
            self._text += " " + best["transcript"]
            self.words += best["words"]
        if message["speech_final"]:
            self.endings.append(Ending(now, message["start"] + message["duration"], self._text))
            self._text = ""


class Realtime(Client):
    async def open(self) -> None:
        self._stopped, self._open = {}, 0
        self.socket = await connect(f"{self._url}/v1/realtime", compression=None)
        given = {
            "format": {"type": "audio/pcm", "rate": SAMPLE_RATE},
            "transcription": {"language": "en"},
            "turn_detection": self._query,
        }
        update = {"type": "session.update", "session": {"audio": {"input": given}}}
        await self.socket.send(json.dumps(update))

    async def send(self, samples: np.ndarray) -> None:
        audio = base64.b64encode(_pcm(samples)).decode()
        await self.socket.send(json.dumps({"type": "input_audio_buffer.append", "audio": audio}))

    def _note(self, event: dict, now: float) -> None:
        match event["type"].rpartition(".")[2]:
            case "speech_started":
                self._open += 1
            case "speech_stopped":
                self._stopped[event["item_id"]] = event["audio_end_ms"] / 1000
            case "delta":
                self.texts_at.append(now)
            case "completed":
                self._open -= 1
                self.endings.append(
                    Ending(now, self._stopped[event["item_id"]], event["transcript"])
                )
            case "failed" | "error":
                raise SystemExit(event["error"]["message"])
        self.is_in_turn = self._open > 0


def _pcm(samples: np.ndarray) -> bytes:
    return (32767 * samples.clip(-1, 1)).astype("<i2").tobytes()
